version: "2"

linters:
  default: standard
  enable: [copyloopvar, errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam, usetesting]
  exclusions:
    # Closing a file that was only read, and printing to a terminal, have no error worth handling.
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/kvitto/kvitto]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
