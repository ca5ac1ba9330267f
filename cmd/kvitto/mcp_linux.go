package main

import (
	"github.com/kvitto/kvitto/internal/cli"
	"github.com/kvitto/kvitto/internal/service/mcpverb"
	"github.com/kvitto/kvitto/internal/sibling"
)

func mcpVerb() cli.Verb { return sibling.HandOverWithRoot(mcpverb.Verb(nil)) }
