package released

import (
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// routes reads the description, which test/serve holds to the server.
func routes(t *testing.T) (lines []string) {
	var description struct {
		Paths      map[string]map[string]any
		Components struct{ Schemas map[string]any }
	}
	if err := yaml.Unmarshal([]byte(read(t, "../service/api/openapi.yaml")), &description); err != nil {
		t.Fatal(err)
	}
	for path, methods := range description.Paths {
		for method, operation := range methods {
			route := "http " + path
			if method != "parameters" {
				route += " " + strings.ToUpper(method)
				lines = append(lines, route)
			}
			lines = append(lines, names(route+" ", operation)...)
		}
	}
	for name, schema := range description.Components.Schemas {
		lines = append(lines, names("http "+name+".", schema)...)
	}
	return lines
}

// names finds the parameters, fields and enumerated values at any depth.
func names(prefix string, node any) (lines []string) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			lines = append(lines, names(prefix, item)...)
		}
	case map[string]any:
		for key, value := range node {
			switch key {
			case "in":
				lines = append(lines, fmt.Sprint(prefix, value, " ", node["name"]))
			case "enum":
				for _, choice := range value.([]any) {
					lines = append(lines, fmt.Sprint(strings.TrimSuffix(prefix, "."), " = ", choice))
				}
			case "properties":
				for field, schema := range value.(map[string]any) {
					lines = append(append(lines, prefix+field), names(prefix+field+".", schema)...)
				}
			default:
				lines = append(lines, names(prefix, value)...)
			}
		}
	}
	return lines
}
