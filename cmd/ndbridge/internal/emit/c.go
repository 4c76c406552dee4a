package emit

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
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
 * free(), after whatever its elements hold. A result string ends with a NUL. */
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
	c.claim(library+"_last_error", c)
	c.declarations.line("const char *%s_last_error(void);", library)
	c.definitions.line("#include <string.h>\nconst char *%s_last_error(void) { return ndb_call_last_error(); }", library)
	for _, p := range packages {
		for _, f := range p.All() {
			c.function(f)
		}
		for _, class := range p.Classes {
			c.closer(c.typeName(&api.Type{Kind: api.Object, Class: class}, nil), "Waits for running calls, and closes the object.")
		}
	}
	header := fmt.Sprintf(cIntroduction, banner, library) + c.types.String() + "\n" + c.declarations.String() +
		"\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n"
	return CCode{header, c.definitions.String(), c.functions}, errors.Join(c.problems...)
}

// claim reports whether name is new, and records a problem if it has another owner.
func (c *cFiles) claim(name string, owner any) bool {
	first, taken := c.owners[name]
	if !taken {
		c.owners[name] = owner
	} else if first != owner {
		where := ""
		for _, party := range []any{first, owner} {
			if f, ok := party.(*api.Function); ok && f.Position.IsValid() {
				where = f.Position.String() + ": "
			}
		}
		c.problems = append(c.problems, fmt.Errorf("%stwo things are named %s in C: rename a function or a type", where, name))
	}
	return !taken
}

func cName(f *api.Function) string {
	name := f.Package.Name + "_"
	if f.Class != nil {
		name += api.SnakeCase(f.Class.Name) + "_"
	}
	return name + strings.TrimSuffix(f.Name, "_")
}

// cReserved matches the words that C, C++, their standard headers or ndbridge's keep.
var cReserved = regexp.MustCompile(`^(` + strings.Join(strings.Fields(`alignas alignof and and_eq asm auto bitand bitor
	bool break case catch char class co_(await|return|yield) compl complex concept const const(eval|expr|init) continue
	(const|dynamic|reinterpret|static)_cast decltype default delete do double else enum errno explicit export extern false
	float for friend goto if imaginary inline int linux long mutable namespace new noexcept noreturn not not_eq nullptr
	operator or or_eq private protected public register requires restrict return short signed sizeof static static_assert
	stderr stdin stdout strlen struct switch template this thread_local throw true try typedef typeid typename typeof
	typeof_unqual union unix unsigned using virtual void volatile while xor xor_eq
	(u?int\d+|size|w?char\d*)_t ndb_.*[^_]`), "|") + `)$`)

// cVariable returns a name like the one wanted that is neither reserved nor taken.
func cVariable(name string, taken *[]string) string {
	for cReserved.MatchString(name) || slices.Contains(*taken, name) {
		name += "_"
	}
	*taken = append(*taken, name)
	return name
}

func declare(typeName, variable string) string {
	return strings.Replace(typeName+" "+variable, "* ", "*", 1)
}

func cComment(doc string) string {
	if doc == "" {
		return ""
	}
	// These would end the comment, nest one or begin a trigraph. They overlap, as in "a/*/*.png".
	for _, pair := range []string{"*/", "/*", "??"} {
		for strings.Contains(doc, pair) {
			doc = strings.ReplaceAll(doc, pair, pair[:1]+" "+pair[1:])
		}
	}
	return "/*" + strings.TrimPrefix(prefixLines(" * ", doc), " *") + " */\n"
}

// define adds a struct to the header, guarded in case another library's has it too.
func (c *cFiles) define(name string, owner any, doc string, members ...string) string {
	if c.claim(name, owner) {
		c.types.line("\n#ifndef NDB_HAS_%s\n#define NDB_HAS_%[1]s\n%stypedef struct %[1]s {", name, cComment(doc))
		for _, member := range members {
			c.types.line("  %s;", member)
		}
		c.types.line("} %s;\n#endif", name)
	}
	return name
}

// typeName defines t, which appears in the signature of f, and returns its name.
func (c *cFiles) typeName(t *api.Type, f *api.Function) string {
	switch t.Kind {
	case api.Scalar:
		if part, ok := map[string]string{"F": "float", "D": "double"}[t.Scalar.Code]; ok {
			c.define(t.Scalar.C, nil, "", part+" real", part+" imag")
		}
		return t.Scalar.C
	case api.String:
		return c.define("ndb_string", nil, "UTF-8 text.", "char *data", "size_t count")
	case api.Bytes, api.List:
		element := c.typeName(t.Elem, f)
		name := strings.TrimSuffix(strings.TrimPrefix(strings.TrimRight(element, " *"), "ndb_"), "_t")
		return c.define("ndb_"+name+"_list", nil, "", declare(element, "*data"), "size_t count")
	case api.Struct:
		var members, taken []string
		for _, field := range t.Fields {
			members = append(members, declare(c.typeName(field.Type, f), cVariable(field.Name, &taken)))
		}
		return c.define(t.Home.Name+"_"+api.SnakeCase(t.Name)+"_t", t, t.Doc, members...)
	case api.Object:
		return c.define(t.Class.Package.Name+"_"+api.SnakeCase(t.Class.Name)+"_t", t.Class, t.Class.Doc, "uint64_t handle")
	case api.Iterator:
		return c.define(cName(f)+"_iterator_t", t, "", "uint64_t handle")
	}
	return "ndb_array *"
}

// wrapper is a C function that packs its parameters and calls Go.
type wrapper struct {
	name, key, doc string
	owner          any
	taken          []string
	params         []string
	required       []string // Pointers that must not be NULL.
	arguments      []string // Members.
	values         []string
	results        []string // Members.
	deliveries     []string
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
	w.deliveries = append(w.deliveries, fmt.Sprintf("*%s = ndb_results.%s;", name, member))
}

func (c *cFiles) function(f *api.Function) {
	w := &wrapper{name: cName(f), key: f.Key(), doc: documentation(f), owner: f}
	for _, p := range f.Params {
		switch p.Type.Kind {
		case api.String:
			name := w.param("const char *", p.Name)
			w.required = append(w.required, name)
			w.argument("ndb_span", fmt.Sprintf("{(void *)%s, strlen(%[1]s)}", name))
		case api.Bytes, api.List:
			element := c.typeName(p.Type.Elem, f)
			pointer := "const " + element + " *"
			if p.Type.Elem.IsTensor() {
				pointer = element + "const *"
			}
			name := cVariable(p.Name, &w.taken)
			w.params = append(w.params, pointer+name)
			w.argument("ndb_span", fmt.Sprintf("{(void *)%s, %s}", name, w.param("size_t", p.Name+"_count")))
		default:
			typeName := c.typeName(p.Type, f)
			w.argument(typeName, w.param(typeName, p.Name))
		}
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
	c.claim(w.name, w.owner)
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
	// The spare members keep the structs from being empty.
	d.line("  struct { %s; } ndb_arguments = {%s};", strings.Join(append(w.arguments, "char end"), "; "), strings.Join(append(w.values, "0"), ", "))
	d.line("  struct { %s; } ndb_results;", strings.Join(append(w.results, "char end"), "; "))
	d.line(`  ndb_status ndb_outcome = ndb_call_from_c("%s", &ndb_function, &ndb_arguments, &ndb_results);`, strings.ReplaceAll(w.key, "?", `\?`))
	d.line("  if (ndb_outcome == NDB_OK) { %s }\n  return ndb_outcome;\n}", strings.Join(w.deliveries, " "))
}
