package profiles

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/kvitto/kvitto/receipt"
)

// blame puts the file, and the line of a key's value, before an error.
func (src *source) blame(key, value string, err error) error {
	if err == nil || src.text == nil {
		return err
	}
	return receipt.Errorf("policy", "%s: %w", src.place(key, value), err).WithHint("%s", receipt.AsError(err).Hint)
}

// place is FILE:LINE for the first string under key that holds value, or else for the key.
func (src *source) place(key, value string) string {
	var p unstable.Parser
	var table string
	found := locator{key: key, value: value, atKey: -1, atValue: -1}
	for p.Reset(src.text); p.NextExpression(); {
		if node := p.Expression(); node.Kind == unstable.KeyValue {
			found.visit(node, table)
		} else {
			table = found.enter(node, "")
		}
	}
	offset := found.atValue
	if offset < 0 {
		offset = found.atKey
	}
	if offset < 0 {
		return src.name
	}
	return src.at(offset)
}

// at is FILE:LINE for an offset in the text.
func (src *source) at(offset int) string {
	return fmt.Sprintf("%s:%d", src.name, 1+bytes.Count(src.text[:offset], []byte("\n")))
}

// locator remembers the offsets of a key and of a value under it.
type locator struct {
	key, value     string
	atKey, atValue int
}

// enter returns the dotted key of a table's header or of an assignment, and a last dot.
func (l *locator) enter(node *unstable.Node, table string) string {
	for parts := node.Key(); parts.Next(); {
		if table += strings.ToLower(string(parts.Node().Data)) + "."; l.atKey < 0 && table == strings.ToLower(l.key)+"." {
			l.atKey = int(parts.Node().Raw.Offset)
		}
	}
	return table
}

func (l *locator) visit(node *unstable.Node, table string) {
	switch node.Kind {
	case unstable.KeyValue:
		l.visit(node.Value(), l.enter(node, table))
	case unstable.Array, unstable.InlineTable:
		for children := node.Children(); children.Next(); {
			l.visit(children.Node(), table)
		}
	case unstable.String:
		text := string(node.Data)
		if l.atValue < 0 && strings.HasPrefix(table, l.key+".") && (text == l.value || strings.HasSuffix(text, "/"+l.value) && l.key == "extends") {
			l.atValue = int(node.Raw.Offset)
		}
	default:
	}
}
