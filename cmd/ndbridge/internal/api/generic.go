package api

import (
	"fmt"
	"go/token"
	"go/types"
	"slices"
	"strings"
)

// maxInstances bounds the time that a build takes. Two parameters of any element type fit.
const maxInstances = 256

// instantiate describes every instance of a generic function, and returns the first.
func instantiate(generic *types.Signature, describe func(*types.Signature, []types.Type) (*Function, error)) (*Function, error) {
	var params []TypeParam
	choices := [][]types.Type{nil}
	for param := range generic.TypeParams().TypeParams() {
		arguments, err := typeArguments(generic, param)
		if err != nil {
			return nil, err
		}
		var longer [][]types.Type
		for _, choice := range choices {
			for _, argument := range arguments {
				longer = append(longer, append(slices.Clip(choice), argument))
			}
		}
		if choices = longer; len(choices) > maxInstances {
			return nil, fmt.Errorf("it has more than %d instances: allow fewer types", maxInstances)
		}
		params = append(params, TypeParam{param.Obj().Name(), dtypeNames(arguments)})
	}
	var instances []*Function
	for _, choice := range choices {
		signature, err := types.Instantiate(nil, generic, choice, true)
		if err != nil {
			return nil, err
		}
		f, err := describe(signature.(*types.Signature), choice)
		if err != nil {
			return nil, fmt.Errorf("for %s: %w", strings.Join(dtypeNames(choice), ", "), err)
		}
		instances = append(instances, f)
	}
	first := instances[0]
	first.TypeParams, first.instances = params, instances
	return first, nil
}

// typeArguments returns the element types that param allows, in the order of
// ndarray.Element. Each is an alias with param's name: see [typeParamOf].
func typeArguments(generic *types.Signature, param *types.TypeParam) ([]types.Type, error) {
	name := param.Obj().Name()
	var tensor *types.Named
	for v := range generic.Params().Variables() {
		if t := tensorWithin(v.Type()); t != nil && types.Unalias(t.TypeArgs().At(0)) == param {
			tensor = t
		}
	}
	if tensor == nil {
		return nil, fmt.Errorf("no dtype decides %s: add a parameter of type ndarray.In[%[1]s] or ndarray.Out[%[1]s], or export a wrapper for each type", name)
	}
	elements := tensor.TypeParams().At(0).Constraint().Underlying().(*types.Interface).EmbeddedType(0).(*types.Union)
	var allowed []types.Type
	for term := range elements.Terms() {
		if types.Satisfies(term.Type(), param.Constraint().Underlying().(*types.Interface)) {
			allowed = append(allowed, types.NewAlias(types.NewTypeName(token.NoPos, typeParams, name, nil), term.Type()))
		}
	}
	if allowed == nil {
		return nil, fmt.Errorf("no dtype satisfies the constraint of %s: list the types, as in float32 | float64", name)
	}
	return allowed, nil
}

// tensorWithin returns t, or what t holds in slices and maps, if that is an In or an Out.
func tensorWithin(t types.Type) *types.Named {
	for seen := []types.Type{}; !slices.Contains(seen, t); {
		if isNamed(t, ndarrayPath, "In") || isNamed(t, ndarrayPath, "Out") || isNamed(t, cudaPath, "In") || isNamed(t, cudaPath, "Out") {
			return types.Unalias(t).(*types.Named)
		}
		seen = append(seen, t)
		switch holder := t.Underlying().(type) {
		case *types.Slice:
			t = holder.Elem()
		case *types.Map:
			t = holder.Elem()
		}
	}
	return nil
}

// typeParams is the package of the aliases that [typeArguments] makes.
var typeParams = types.NewPackage("", "")

// typeParamOf names the type parameter that t has replaced in an instance, if any.
func typeParamOf(t types.Type) string {
	if alias, ok := t.(*types.Alias); ok && alias.Obj().Pkg() == typeParams {
		return alias.Obj().Name()
	}
	return ""
}
