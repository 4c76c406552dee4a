package api

import (
	"cmp"
	"errors"
	"fmt"
	"go/constant"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// setting is one entry of a directive: a shape pattern, a default value or "readonly".
type setting struct{ name, value string }

var settingSyntax = regexp.MustCompile(`^([\pL\pN_]+)=(\[[^\[\]]*\]|"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|` + "`[^`]*`" + `|[^\s"'\[]\S*)\s*`)

// parseSettings reads text such as `boxes=[n,4] limit=128 mode="mean"`.
func parseSettings(text string) ([]setting, error) {
	var settings []setting
	for text = strings.TrimSpace(text); text != ""; {
		match := settingSyntax.FindStringSubmatch(text)
		if match == nil {
			return nil, fmt.Errorf(`cannot read %q: write shape patterns such as boxes=[n,4], and defaults such as limit=128 mode="mean"`, text)
		}
		settings, text = append(settings, setting{match[1], match[2]}), text[len(match[0]):]
	}
	return settings, nil
}

// apply records the settings in the parameters. A default may name a constant of home.
func (f *Function) apply(settings []setting, home *types.Package) error {
	inputs := f.Inputs()
	for _, s := range settings {
		what, apply := "default", func(input *Field) error { return input.setDefault(s.value, home) }
		switch {
		case s.value == "readonly":
			what, apply = "promise", f.setReadOnly
		case s.value[0] == '[':
			what, apply = "pattern", func(input *Field) error { return f.setPattern(input, s.value[1:len(s.value)-1]) }
		}
		i := slices.IndexFunc(inputs, func(p *Field) bool { return p.GoName != "" && p.GoName == s.name || p.Name == s.name })
		if i < 0 || inputs[i].Name == "self" {
			return fmt.Errorf("there is a %s for %s, but no such parameter: use a parameter's name", what, s.name)
		}
		if err := apply(inputs[i]); err != nil {
			return fmt.Errorf("%s %s=%s: %w", what, s.name, s.value, err)
		}
	}
	for _, p := range f.Params {
		if p.Type.Kind == Pointer && p.Type.Elem.Kind != Struct && p.IsRequired() {
			return fmt.Errorf("parameter %s: %w", p.Name, unsupported(p.Type.Go, "use the value, or make it optional with "+p.Name+"=nil"))
		}
	}
	return nil
}

func (f *Function) setReadOnly(param *Field) error {
	switch {
	case !Contains([]Field{*param}, (*Type).isArray):
		return fmt.Errorf("%s holds no *ndarray.Array: remove readonly", param.GoName)
	case indexOf(f.Params, param.Name) < 0:
		return fmt.Errorf("%s is a field: write the name of its struct's parameter instead", param.GoName)
	}
	param.ReadOnly = true
	return nil
}

func (f *Function) setPattern(param *Field, axes string) error {
	if !param.Type.Innermost().IsTensor() {
		return fmt.Errorf("%s is not a tensor: remove the pattern (the only default for a slice is nil)", param.GoName)
	}
	if param.Pattern != nil {
		return fmt.Errorf("%s has a pattern already: remove one", param.GoName)
	}
	param.Pattern = []string{}
	if strings.TrimSpace(axes) == "" {
		return nil
	}
	for axis := range strings.SplitSeq(axes, ",") {
		axis = strings.TrimSpace(axis)
		length, notNumber := strconv.ParseUint(axis, 10, 63)
		name, isGroup := strings.CutSuffix(axis, "...")
		switch {
		case notNumber == nil:
			axis = strconv.FormatUint(length, 10)
		case isGroup && slices.ContainsFunc(param.Pattern, isEllipsis), axis != "..." && !token.IsIdentifier(name), axis == "_...":
			return fmt.Errorf("cannot read the axis %q: write a length, a name, _ for any length, or once ... or name... for any axes", axis)
		case isGroup && f.usesAxis(name), !isGroup && f.usesAxis(name+"..."):
			return fmt.Errorf("%s names both a length and a run of axes: rename one", name)
		case !isGroup && axis != "_" && !slices.Contains(f.Lengths, axis):
			f.Lengths = append(f.Lengths, axis)
		}
		param.Pattern = append(param.Pattern, axis)
	}
	return nil
}

func isEllipsis(axis string) bool { return strings.HasSuffix(axis, "...") }

func (f *Function) usesAxis(axis string) bool {
	return slices.ContainsFunc(f.Inputs(), func(p *Field) bool { return slices.Contains(p.Pattern, axis) })
}

// setDefault reads nil, or a constant expression that the parameter's type can hold.
func (p *Field) setDefault(text string, home *types.Package) error {
	if p.Default != nil || p.Optional {
		return fmt.Errorf("%s has a default already: remove one", p.GoName)
	}
	t := p.Type.Target()
	switch {
	case text == "nil" && p.Type.CanBeNil():
		p.Optional = true
		return nil
	case text == "nil":
		return fmt.Errorf("%s cannot be nil: give a value, or make it a pointer", p.GoName)
	case t.Kind == Struct:
		return errors.New("a struct has no default of its own: give defaults to its fields, by their names")
	case t.Kind != Scalar && t.Kind != String && t.Kind != Bytes:
		return errors.New("its only default can be nil")
	}
	written, err := types.Eval(token.NewFileSet(), home, token.NoPos, text)
	if err != nil || written.Value == nil {
		return errors.New(`write a number, true, false, nil, text in "double quotes", or the name of an exported constant`)
	}
	want, isText := t.Go.Underlying(), t.Kind != Scalar
	if t.IsHalf() {
		want = types.Typ[types.Float32]
	}
	switch {
	case isText != (written.Value.Kind() == constant.String):
	case isText:
		p.Default = written.Value
	default:
		// The compiler's own rule says whether the value fits.
		if _, err := types.Eval(token.NewFileSet(), home, token.NoPos, want.String()+"("+text+")"); err == nil {
			p.Default = ofKind(written.Value, want)
		}
	}
	if p.Default == nil {
		return fmt.Errorf("%s is of type %s, which cannot hold that: give a value that it can", cmp.Or(p.GoName, p.Name), types.TypeString(t.Go, (*types.Package).Name))
	}
	return nil
}
