package released

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
)

const module = "github.com/kvitto/kvitto/"

// goAPI lists what the packages that others can import export on Linux.
func goAPI(t *testing.T) (lines []string) {
	list := exec.Command("go", "list", "-export", "-f", "{{.ImportPath}} {{.Export}}",
		module+"enforce/...", module+"loader/...", module+"observe/...", module+"profiles/...", module+"receipt/...", module+"sandbox/...")
	list.Env, list.Stderr = append(os.Environ(), "GOOS=linux", "CGO_ENABLED=0"), os.Stderr
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(out)) {
		path, export, _ := strings.Cut(strings.TrimSpace(line), " ")
		if strings.Contains(path, "/internal/") {
			continue
		}
		pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", func(string) (io.ReadCloser, error) { return os.Open(export) }).Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				for _, feature := range features(pkg.Scope().Lookup(name)) {
					lines = append(lines, "go "+strings.TrimPrefix(path, module)+"."+name+feature)
				}
			}
		}
	}
	return lines
}

// features are the things that a program can rely on in one name.
func features(object types.Object) []string {
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf(" const %s = %s", spell(object.Type()), object.Val().ExactString())}
	case *types.Var:
		return []string{" var " + spell(object.Type())}
	case *types.Func:
		return []string{" " + spell(object.Type())}
	}
	var all []string
	if fields, ok := object.Type().Underlying().(*types.Struct); ok {
		all = append(all, " type struct")
		for field := range fields.Fields() {
			if field.Exported() {
				all = append(all, "."+field.Name()+" "+spell(field.Type()))
			}
		}
	} else { // an interface is one line, since a new method breaks those who implement it
		all = append(all, " type "+spell(object.Type().Underlying()))
	}
	for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
		if method.Obj().Exported() {
			all = append(all, "."+method.Obj().Name()+" "+spell(method.Type()))
		}
	}
	return all
}

// spell leaves out the names of a function's parameters and results, which may change.
func spell(t types.Type) string {
	unnamed := func(tuple *types.Tuple) *types.Tuple {
		var all []*types.Var
		for v := range tuple.Variables() {
			all = append(all, types.NewParam(token.NoPos, nil, "", v.Type()))
		}
		return types.NewTuple(all...)
	}
	if f, ok := t.(*types.Signature); ok {
		t = types.NewSignatureType(nil, nil, nil, unnamed(f.Params()), unnamed(f.Results()), f.Variadic())
	}
	return types.TypeString(t, (*types.Package).Name)
}
