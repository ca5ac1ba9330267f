package profiles

import (
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/kvitto/kvitto/receipt"
)

// allKeys returns the dotted keys that a profile can have.
func allKeys() []string {
	keys := keysOf(reflect.TypeFor[document](), "")
	for _, limit := range LimitKeys() {
		keys = append(keys, "limits."+limit)
	}
	return keys
}

// keysOf returns the dotted keys of a table and of the tables in it.
func keysOf(table reflect.Type, prefix string) (keys []string) {
	for field := range table.Fields() {
		if field.Anonymous {
			keys = append(keys, keysOf(field.Type, prefix)...)
			continue
		}
		key, inner := prefix+field.Tag.Get("toml"), field.Type
		if keys = append(keys, key); inner.Kind() == reflect.Slice {
			inner = inner.Elem()
		}
		if inner.Kind() == reflect.Struct {
			keys = append(keys, keysOf(inner, key+".")...)
		}
	}
	return keys
}

// checkSpellings refuses a key that is spelt in two cases. TOML takes those for two keys and
// the decoder for one, so that the second would silently replace the first.
func (src *source) checkSpellings() (err error) {
	known, spellings := allKeys(), map[string]string{}
	var visit func(node *unstable.Node, table string) string
	visit = func(node *unstable.Node, table string) string {
		if node.Kind == unstable.Array || node.Kind == unstable.InlineTable {
			for children := node.Children(); children.Next(); {
				visit(children.Node(), table)
			}
		}
		if node.Kind != unstable.KeyValue && node.Kind != unstable.Table && node.Kind != unstable.ArrayTable {
			return table
		}
		for parts := node.Key(); parts.Next() && err == nil; {
			spelt := string(parts.Node().Data)
			key := table + strings.ToLower(spelt)
			if earlier, ok := spellings[key]; ok && earlier != spelt {
				err = receipt.Errorf("policy", "%s: the key %s is given twice, as %s and %s", src.at(int(parts.Node().Raw.Offset)), key, earlier, spelt).
					WithHint("write it once, in lower case")
			} else if slices.Contains(known, key) {
				spellings[key] = spelt
			}
			table = key + "."
		}
		if node.Kind == unstable.KeyValue {
			visit(node.Value(), table)
		}
		return table
	}
	var p unstable.Parser
	p.Reset(src.text)
	for table := ""; p.NextExpression() && err == nil; {
		if node := p.Expression(); node.Kind == unstable.KeyValue {
			visit(node, table)
		} else {
			table = visit(node, "")
		}
	}
	return err
}
