package emit

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/api"
)

// cFiles is a header, and the definitions of what it declares.
type cFiles struct {
	types, declarations, definitions text
	owners                           map[string]any // What each global name stands for.
	functions                        []string
	problems                         []error
}

const cIntroduction = `/* %s
 *
 * Link with -l%s. Every function may be called on any thread, and returns a
 * status; ndb_last_error() then has the message, as does %[2]s_last_error().
 *
 * Arguments are borrowed. Results, the pointers that follow them, are set only on
 * success, and belong to the caller: release each array with ndb_array_release,
 * close each object and iterator, and pass the data of each string and list to
 * free(), after whatever its elements hold. A result string ends with a NUL.
 *
 * A callback may be called on any thread, and on several at once, until the function
 * that got it returns or its iterator ends. It borrows its arguments. Its results pass
 * to Go: arrays with one reference, strings and lists in memory from malloc(). */
#ifndef NDB_LIBRARY_%[2]s_H
#define NDB_LIBRARY_%[2]s_H

#include <stdbool.h>

#ifndef NDBRIDGE_H
#include "ndbridge.h"
#endif

#ifdef __cplusplus
extern "C" {
#endif
`

// CCode is the C side of a library.
type CCode struct {
	Header      string
	Definitions string   // They follow the header and include/private/call.h.
	Functions   []string // The names of all that the header declares.
}

// C returns the C side of the library of that name.
func C(library string, packages []*api.Package) (CCode, error) {
	c := &cFiles{owners: map[string]any{}, functions: []string{library + "_last_error"}}
	c.reserve(library+"_last_error", c)
	c.declarations.line("const char *%s_last_error(void);", library)
	c.definitions.line("#include <string.h>\nconst char *%s_last_error(void) { return ndb_call_last_error(); }", library)
	for _, p := range packages {
		c.constants(p)
		for _, f := range p.All() {
			if f.Implied != api.Snapshot && !f.IsRepeat {
				c.function(f)
			}
			for _, body := range f.GPUBodies {
				if !body.IsRepeat {
					c.function(body)
				}
			}
		}
		for _, class := range p.Classes {
			c.closer(c.typeName(&api.Type{Kind: api.Object, Class: class}, nil), "Waits for running calls, and closes the object.")
		}
	}
	header := fmt.Sprintf(cIntroduction, banner, library) + c.types.String() + "\n" + c.declarations.String() +
		"\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n"
	return CCode{header, c.definitions.String(), c.functions}, errors.Join(c.problems...)
}

// reserve reports whether name is new, and records a problem if it has another owner.
func (c *cFiles) reserve(name string, owner any) bool {
	first, taken := c.owners[name]
	if !taken {
		c.owners[name] = owner
	} else if first != owner {
		where := ""
		for _, party := range []any{first, owner} {
			switch party := party.(type) {
			case *api.Constant:
				where = party.Position.String() + ": "
			case *api.Function:
				if party.Position.IsValid() {
					where = party.Position.String() + ": "
				}
			}
		}
		c.problems = append(c.problems, fmt.Errorf("%stwo things are named %s in C: rename a function, a type, a field or a constant", where, name))
	}
	return !taken
}

func cName(f *api.Function) string {
	name := f.Package.Name + "_"
	if f.Class != nil {
		name += api.SnakeCase(f.Class.Name) + "_"
	}
	return strings.Join(append([]string{name + strings.TrimSuffix(f.Name, "_")}, f.DTypes()...), "_")
}

// wrapper is a C function that packs its parameters and calls Go.
type wrapper struct {
	name, key, doc string
	owner          any
	gpu            string // The ndb_gpu, if it runs on one.
	taken          []string
	params         []string
	required       []string // Pointers that must not be NULL.
	arguments      []string // Members.
	values         []string
	results        []string // Members.
	stores         []string // Statements that pass each result to the caller.
}

func (w *wrapper) param(typeName, name string) string {
	name = cVariable(name, &w.taken)
	w.params = append(w.params, declare(typeName, name))
	return name
}

func (w *wrapper) argument(typeName, value string) {
	w.arguments = append(w.arguments, declare(typeName, fmt.Sprint("a", len(w.arguments))))
	w.values = append(w.values, value)
}

// result adds a result, which is converted if the member's type is not the parameter's.
func (w *wrapper) result(memberType, paramType, name string) {
	name = cVariable(name, &w.taken)
	member := fmt.Sprint("r", len(w.results))
	w.params, w.required = append(w.params, declare(paramType, "*"+name)), append(w.required, name)
	w.results = append(w.results, declare(memberType, member))
	w.stores = append(w.stores, fmt.Sprintf("*%s = ndb_results.%s;", name, member))
}

func (c *cFiles) function(f *api.Function) {
	w := &wrapper{name: cName(f), key: f.Key(), doc: strings.TrimSpace(documentation(f, nil) + "\n\n" + cDefaults(f)), owner: f}
	for _, p := range f.Params {
		if p.Type.Kind != api.Callback && api.Contains([]api.Field{p}, func(t *api.Type) bool { return t.Kind == api.Callback }) {
			c.declarations.line("\n/* There is no %s: from C, a callback must be a parameter of its own. */", w.name)
			return
		}
	}
	if f.TakesStream {
		device, stream := w.param("int32_t", "device"), w.param("uintptr_t", "stream")
		w.gpu = fmt.Sprintf("&(ndb_gpu){%s, %s ? %[2]s : 1}", device, stream)
		w.doc = strings.TrimSpace(fmt.Sprintf("%s\n\nIt queues its work on %s, a cudaStream_t of that GPU.", w.doc, stream))
	}
	for _, p := range f.Params {
		c.argument(w, p)
	}
	for _, r := range f.Results {
		typeName := c.typeName(r.Type, f)
		w.result(typeName, typeName, r.Name)
	}
	c.write(w)
	if it := f.Iterator(); it != nil {
		c.iterator(c.typeName(it, f), it)
	}
}

// cDefaults lists the defaults, which C has to pass for itself.
func cDefaults(f *api.Function) string {
	var lines []string
	for _, p := range f.Inputs() {
		switch {
		case p.Optional && p.Type.Kind == api.Object:
			lines = append(lines, p.Name+" may be zeroed.")
		case p.Optional:
			lines = append(lines, p.Name+" may be NULL.")
		case p.Default != nil:
			lines = append(lines, p.Name+" defaults to "+p.Default.String()+" in Python.")
		}
	}
	return strings.Join(lines, "\n")
}

func (c *cFiles) iterator(typeName string, it *api.Type) {
	w := &wrapper{
		name: strings.TrimSuffix(typeName, "_t") + "_next", key: it.Next.Key(), owner: it.Next,
		doc: "Gets the next item. At the end, *more is false and *item is zeroed.",
	}
	w.argument(typeName, w.param(typeName, "self"))
	w.result("int64_t", "bool", "more")
	item := c.typeName(it.Elem, nil)
	w.result(item, item, "item")
	c.write(w)
	c.closer(typeName, "Stops the iterator, and frees what it holds. Call it after the end or a failure, too.")
}

func (c *cFiles) closer(typeName, doc string) {
	w := &wrapper{name: strings.TrimSuffix(typeName, "_t") + "_close", key: "close(o)()", doc: doc + "\nClosing twice is harmless.", owner: typeName}
	w.argument(typeName, w.param(typeName, "self"))
	c.write(w)
}

func (c *cFiles) write(w *wrapper) {
	c.reserve(w.name, w.owner)
	c.functions = append(c.functions, w.name)
	if len(w.params) == 0 {
		w.params = []string{"void"}
	}
	prototype := fmt.Sprintf("ndb_status %s(%s)", w.name, strings.Join(w.params, ", "))
	c.declarations.line("\n%s%s;", cComment(w.doc), prototype)

	d := &c.definitions
	d.line("%s {\n  static uintptr_t ndb_function;", prototype)
	for _, name := range w.required {
		d.line(`  if (!%s) return ndb_call_fail(NDB_ERR_ARGUMENT, "%s: %[1]s is NULL");`, name, w.name)
	}
	d.line("  struct { %s } ndb_arguments = {%s};", members(w.arguments), strings.Join(append(w.values, "0"), ", "))
	d.line("  struct { %s } ndb_results;", members(w.results))
	d.line(`  ndb_status ndb_outcome = ndb_call_from_c("%s", &ndb_function, &ndb_arguments, &ndb_results, %s);`,
		strings.ReplaceAll(w.key, "?", `\?`), cmp.Or(w.gpu, "NULL"))
	d.line("  if (ndb_outcome == NDB_OK) { %s }\n  return ndb_outcome;\n}", strings.Join(w.stores, " "))
}
