package ndfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ndbridge/ndbridge/dlpack"
	"github.com/ndbridge/ndbridge/ndarray/ndfile/internal/pickle"
)

// Checkpoints often hold NumPy values too, such as a best score or the state of a
// random generator. Their bytes are in the pickle itself.

// numPyDType is a descr, as in a .npy header.
type numPyDType struct {
	order, code, unit string
	extended          dlpack.DType // Set for those of ml_dtypes.
}

func (d *numPyDType) descr() string { return fmt.Sprintf("%.1s%.40s%s", d.order, d.code, d.unit) }

// newNumPyDType takes a code, or the class of a dtype from another package.
func newNumPyDType(args []any) (any, error) {
	d := &numPyDType{}
	if class := (&pickle.Global{}); pickle.Scan(args, &class) == nil {
		if dtype, err := dlpack.ParseDType(strings.TrimPrefix(class.Name, "ml_dtypes.")); err == nil && dtype.Bits()%8 == 0 {
			d.extended = dtype
		}
		d.code = class.Name
		return d, nil
	}
	return d, pickle.Scan(args, &d.code)
}

// SetState takes a version and the byte order. For a time, the ninth field has the unit.
func (d *numPyDType) SetState(state any) error {
	var fields, extra, unit *pickle.List
	var count int64
	if err := pickle.Scan([]any{state}, &fields); err != nil {
		return err
	}
	if len(fields.Items) > 8 && pickle.Scan(fields.Items[8:], &extra) == nil &&
		pickle.Scan(extra.Items, nil, &unit) == nil && pickle.Scan(unit.Items, nil, &count) == nil {
		name, _ := unit.Items[0].([]byte)
		text, _ := unit.Items[0].(string) // From Python 2.
		if d.unit = fmt.Sprintf("[%.10s%.10s]", name, text); count != 1 {
			d.unit = fmt.Sprintf("[%d%s", count, d.unit[1:])
		}
	}
	return pickle.Scan(fields.Items, nil, &d.order)
}

// newNumPyScalar takes a dtype and the bytes.
func (c *checkpoint) newNumPyScalar(args []any) (*savedTensor, error) {
	if err := pickle.Scan(args, nil, nil); err != nil {
		return nil, err
	}
	t := &savedTensor{}
	return t, c.setNumPy(t, args[0], &pickle.List{}, args[1], false)
}

// startNumPyArray takes the class. The state has a version, a shape, a dtype, whether
// the order is Fortran's, and the bytes or the objects.
func (c *checkpoint) startNumPyArray(args []any) (*savedTensor, error) {
	if class := (&pickle.Global{}); pickle.Scan(args, &class) == nil && class.Name != "numpy.ndarray" {
		return nil, notDense(class.Name)
	}
	return &savedTensor{complete: func(t *savedTensor, fields []any) error {
		var shape *pickle.List
		if err := pickle.Scan(fields, nil, &shape, nil, nil, nil); err != nil {
			return err
		}
		return c.setNumPy(t, fields[2], shape, fields[4], fields[3] == true || fields[3] == int64(1))
	}}, nil
}

// newNumPyArray is protocol 5's way. It takes the bytes, a dtype, a shape and an
// order: C, F, or K followed by a permutation of the axes.
func (c *checkpoint) newNumPyArray(args []any) (*savedTensor, error) {
	var shape, permutation *pickle.List
	var order string
	if err := pickle.Scan(args, nil, nil, &shape, &order); err != nil {
		return nil, err
	}
	t := &savedTensor{}
	if err := c.setNumPy(t, args[1], shape, args[0], order == "F"); err != nil || order != "K" {
		return t, err
	} else if t.storage == nil {
		return nil, errors.New("its strings or times are in neither C's nor Fortran's order")
	}
	if err := pickle.Scan(args, nil, nil, nil, nil, &permutation); err != nil {
		return nil, err
	}
	axes, err := perAxis(permutation)
	if err != nil {
		return nil, err
	}
	stored := *t
	t.shape, t.strides = nil, nil
	for i, axis := range axes {
		if len(axes) != len(stored.shape) || axis >= int64(len(axes)) || slices.Contains(axes[:i], axis) {
			return nil, errors.New("the axes are not a permutation")
		}
		t.shape, t.strides = append(t.shape, stored.shape[axis]), append(t.strides, stored.strides[axis])
	}
	return t, nil
}

// setNumPy makes t a tensor or, if the elements are not numbers, a stand-in for a list of them.
func (c *checkpoint) setNumPy(t *savedTensor, dtype any, lengths *pickle.List, content any, fortran bool) error {
	shape, err := perAxis(lengths)
	if err != nil {
		return err
	}
	if objects, ok := content.(*pickle.List); ok { // They are in C's order, whatever the array's is.
		value, err := c.nest(shape, false, int64(len(objects.Items)), func(i int64) any { return objects.Items[i] })
		*t = savedTensor{standsFor: []any{value}}
		return err
	}
	if text, ok := content.(string); ok { // Python 2's bytes, which are copied.
		if err := c.pickles.Spend(int64(len(text) / 32)); err != nil {
			return err
		}
	}
	d, isDType := dtype.(*numPyDType)
	data, isBytes := pickle.Bytes(content)
	if !isDType || !isBytes {
		return errors.New("a NumPy value lacks its dtype or its bytes")
	}
	h := npyHeader{descr: d.descr(), shape: shape, fortran: fortran}
	if isPlainDescr(h.descr) {
		value, err := c.plainArray(h, data)
		*t = savedTensor{standsFor: []any{value}}
		return err
	} else if d.extended != 0 {
		h.descr = fmt.Sprintf("%.1sV%d", d.order, elementSize(d.extended))
	} else if strings.HasPrefix(d.code, "V") {
		return errors.New("it has a structured or void dtype")
	}
	e, err := h.entry(d.extended)
	if err != nil {
		return err
	} else if e.size != int64(len(data)) {
		return fmt.Errorf("a NumPy value of %v%v has %d bytes", e.dtype, shape, len(data))
	}
	s := &storage{inline: data, size: e.size, bigEndian: e.bigEndian}
	*t = savedTensor{storage: s, dtype: e.dtype, shape: shape, strides: denseStrides(shape, fortran)}
	return nil
}
