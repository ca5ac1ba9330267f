package profiles

import (
	"bytes"
	"embed"
	"errors"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"

	"github.com/kvitto/kvitto/receipt"
)

const maxFile = 1 << 20

//go:embed builtin/*.toml
var builtin embed.FS

// Layer is what one profile, or the command line, asks for. Its zero value asks for
// nothing.
type Layer struct {
	Extends []string `toml:"extends"`
	FS      FS       `toml:"fs"`
	Net     Net      `toml:"net"`
	Env     EnvLayer `toml:"env"`
	// Limits maps the keys of [LimitKeys] to values such as "30s", 256 or "none".
	Limits  map[string]any `toml:"limits"`
	Observe ObserveLayer   `toml:"observe"`
	Redact  Redact         `toml:"redact"`
}

// EnvLayer is a layer's part of [Env].
type EnvLayer struct {
	Pass []string          `toml:"pass"`
	Set  map[string]string `toml:"set"`
}

// ObserveLayer is a layer's part of [Observe].
type ObserveLayer struct {
	// Classes are added to those of earlier layers; "none" drops all before it.
	Classes    []string `toml:"classes"`
	Require    []string `toml:"require"`
	Buffer     string   `toml:"buffer"`
	OnOverflow string   `toml:"on_overflow"`
	Changes    *bool    `toml:"changes"`
}

func isFile(profile string) bool {
	return strings.Contains(profile, "/") || strings.HasSuffix(profile, ".toml")
}

// load reads a built-in profile by name, or a file by path.
func load(profile string) (*Layer, error) {
	if !isFile(profile) {
		data, err := builtin.ReadFile("builtin/" + profile + ".toml")
		if err != nil {
			return nil, receipt.Errorf("policy", "there is no profile %q", profile).
				WithHint(`the built-in profile is "tool"; a file's name must hold a / or end in .toml`)
		}
		return parse(profile, data)
	}
	data, err := readAtMost(profile, maxFile+1)
	if err != nil {
		return nil, receipt.Errorf("policy", "cannot read the profile: %w", err).
			WithHint("name a file that you can read; under sudo it is opened with your own rights")
	}
	if len(data) > maxFile {
		return nil, receipt.Errorf("policy", "%s is larger than the limit of 1 MiB for a profile", profile).
			WithHint("grant directories instead of listing their files")
	}
	return parse(profile, data)
}

func readAtMost(path string, n int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, n))
}

func parse(name string, data []byte) (*Layer, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return nil, receipt.Errorf("policy", "%s is not UTF-8 text; it may be UTF-16 or Latin-1", name).WithHint("save it as UTF-8")
	}
	layer := new(Layer)
	err := toml.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(layer)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return nil, receipt.Errorf("policy", "%s:%d: there is no key %q", name, line, strings.Join(unknown.Errors[0].Key(), ".")).
			WithHint("docs/policy.md lists the keys")
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		if lines := strings.Split(string(data), "\n"); line >= 1 && line <= len(lines) && strings.ContainsAny(lines[line-1], "\u00a0“”‘’") {
			return nil, receipt.Errorf("policy", "%s:%d: the line is not valid TOML, and holds a no-break space or a curly quote", name, line).
				WithHint("type its spaces and quotes again")
		}
		return nil, receipt.Errorf("policy", "%s:%d: %s", name, line, strings.TrimPrefix(bad.Error(), "toml: ")).
			WithHint("a profile is TOML; docs/policy.md has an example")
	}
	if err != nil {
		return nil, receipt.Errorf("policy", "%s: %w", name, err).WithHint("a profile is TOML; docs/policy.md has an example")
	}
	// Checked here, an error can name the file, and a later layer cannot hide it.
	if _, err := resolveLimits(layer.Limits); err != nil {
		return nil, receipt.Errorf("policy", "%s: %w", name, err).WithHint("%s", receipt.AsError(err).Hint)
	}
	return layer, nil
}
