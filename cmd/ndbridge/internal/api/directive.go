package api

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/token"
	"regexp"
	"strings"
)

const exportDirective = "//ndbridge:export"

// declaration is what the source says of a function, a method, a type or a constant,
// beyond what the compiler records.
type declaration struct {
	name     string // "Name" or "Type.Method".
	doc      string
	position token.Position
	exported bool   // Whether it has the directive.
	settings string // The directive's text.

	isBackward bool
	forward    string // The text of the backward directive.
	isGPUBody  bool
	gpuBodyOf  string // The text of the cuda directive.
	traits     []trait
}

var looksLikeDirective = regexp.MustCompile(`^/[/*]\s*ndbridge:\w`)

// declarations returns those of a file, in order.
func (l *loader) declarations(file *ast.File) []*declaration {
	var found []*declaration
	used := map[*ast.Comment]bool{}
	add := func(name string, at token.Pos, docs ...*ast.CommentGroup) {
		d := &declaration{name: name, doc: strings.TrimSpace(cmp.Or(docs...).Text()), position: l.files.Position(at)}
		found = append(found, d)
		var comments []*ast.Comment
		for _, doc := range docs {
			if doc != nil {
				comments = append(comments, doc.List...)
			}
		}
		for _, comment := range comments {
			if rest, ok := cutDirective(comment, exportDirective); ok {
				d.exported, d.settings, used[comment] = true, d.settings+rest, true
			} else if rest, ok := cutDirective(comment, backwardDirective); ok {
				d.isBackward, d.forward, used[comment] = true, d.forward+rest, true
			} else if rest, ok := cutDirective(comment, gpuDirective); ok {
				d.isGPUBody, d.gpuBodyOf, used[comment] = true, d.gpuBodyOf+rest, true
			} else if t, ok := cutTrait(comment); ok {
				d.traits, used[comment] = append(d.traits, t), true
			}
		}
	}
	for _, decl := range file.Decls {
		switch decl := decl.(type) {
		case *ast.FuncDecl:
			add(receiverPrefix(decl)+decl.Name.Name, decl.Pos(), decl.Doc)
		case *ast.GenDecl:
			for _, spec := range decl.Specs {
				switch spec := spec.(type) {
				case *ast.TypeSpec:
					if decl.Lparen.IsValid() {
						add(spec.Name.Name, spec.Pos(), spec.Doc)
					} else {
						add(spec.Name.Name, spec.Pos(), decl.Doc)
					}
				case *ast.ValueSpec:
					for _, name := range spec.Names {
						if decl.Tok == token.CONST && name.IsExported() {
							add(name.Name, name.Pos(), spec.Doc, decl.Doc)
						}
					}
				}
			}
		}
	}
	for _, group := range file.Comments {
		for _, comment := range group.List {
			// An indented line of a doc comment is a code sample.
			if looksLikeDirective.MatchString(comment.Text) && !used[comment] && !strings.HasPrefix(comment.Text, "//\t") {
				l.report(l.files.Position(comment.Pos()), fmt.Errorf("%q has no effect: write %s, with no space, directly above a function, a method, a type or an exported constant, or %s above a backward function", comment.Text, exportDirective, backwardDirective))
			}
		}
	}
	return found
}

func cutDirective(comment *ast.Comment, directive string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(comment.Text+" ", directive)
	return rest, ok && strings.TrimLeft(rest, " \t") != rest
}

func receiverPrefix(decl *ast.FuncDecl) (prefix string) {
	if decl.Recv == nil || len(decl.Recv.List) == 0 {
		return ""
	}
	for node := range ast.Preorder(decl.Recv.List[0].Type) {
		if name, ok := node.(*ast.Ident); ok {
			return name.Name + "."
		}
	}
	return ""
}
