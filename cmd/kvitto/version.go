package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/pflag"

	"github.com/kvitto/kvitto/internal/version"
)

func versionVerb() verb {
	return verb{
		name: "version", does: "Print the version",
		define: func(*pflag.FlagSet) action {
			return func(args []string) error {
				if err := noArguments(args); err != nil {
					return err
				}
				_, err := fmt.Printf("kvitto %s (%s, %s/%s)\n", version.String(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
				return err
			}
		},
	}
}
