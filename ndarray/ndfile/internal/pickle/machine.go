package pickle

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
)

// machine runs a pickle. It keeps the first error, after which its methods return
// zero values.
type machine struct {
	*Reader
	data  []byte // All that has arrived.
	at    int
	more  Input
	stack []any
	marks []int // Heights of the stack.
	memo  map[int64]any
	err   error
}

func (m *machine) fail(err error) {
	if m.err == nil {
		m.err = err
	}
}

func (m *machine) spend(steps int) { m.fail(m.Spend(int64(steps))) }

// execute runs one instruction. The comments give the names in Python's pickletools.
func (m *machine) execute(op byte) {
	switch op {
	case 0x80: // PROTO
		if protocol := m.unsigned(1); protocol > 5 {
			m.fail(fmt.Errorf("the protocol is %d, want 0 to 5", protocol))
		}
	case 0x95: // FRAME only helps with buffering.
		m.take(8)
	case 0x98: // READONLY_BUFFER

	case 'N': // NONE
		m.push(nil)
	case 0x88, 0x89: // NEWTRUE, NEWFALSE
		m.push(op == 0x88)
	case 'K': // BININT1
		m.push(int64(m.unsigned(1)))
	case 'M': // BININT2
		m.push(int64(m.unsigned(2)))
	case 'J': // BININT
		m.push(int64(int32(m.unsigned(4))))
	case 0x8a: // LONG1
		m.push(binaryInteger(m.counted(1)))
	case 0x8b: // LONG4
		m.fail(errLongInteger)
	case 'I', 'L': // INT, LONG
		m.push(m.decimalInteger())
	case 'G': // BINFLOAT
		m.push(math.Float64frombits(bits.ReverseBytes64(m.unsigned(8))))
	case 'F': // FLOAT
		m.push(m.decimalFloat())
	case 0x8c: // SHORT_BINUNICODE
		m.push(m.text(m.counted(1)))
	case 'X': // BINUNICODE
		m.push(m.text(m.counted(4)))
	case 0x8d: // BINUNICODE8
		m.push(m.text(m.counted(8)))
	case 'V': // UNICODE
		m.push(m.escapedText())
	case 'U': // SHORT_BINSTRING
		m.push(TextOrBytes(m.counted(1)))
	case 'T': // BINSTRING
		m.push(TextOrBytes(m.counted(4)))
	case 'S': // STRING
		m.push(TextOrBytes(m.quotedBytes()))
	case 'C': // SHORT_BINBYTES
		m.push(m.counted(1))
	case 'B': // BINBYTES
		m.push(m.counted(4))
	case 0x8e, 0x96: // BINBYTES8, BYTEARRAY8
		m.push(m.counted(8))

	case ']', ')', 0x8f: // EMPTY_LIST, EMPTY_TUPLE, EMPTY_SET
		m.push(&List{})
	case 0x85, 0x86, 0x87: // TUPLE1, TUPLE2, TUPLE3
		m.push(&List{m.popLast(int(op) - 0x84)})
	case 'l', 't', 0x91: // LIST, TUPLE, FROZENSET
		m.push(&List{m.popMarked()})
	case 'a': // APPEND
		m.extendList(m.popLast(1))
	case 'e', 0x90: // APPENDS, ADDITEMS
		m.extendList(m.popMarked())
	case '}': // EMPTY_DICT
		m.push(&Dict{})
	case 'd': // DICT
		items := m.popMarked()
		m.push(&Dict{})
		m.extendDict(items)
	case 's': // SETITEM
		m.extendDict(m.popLast(2))
	case 'u': // SETITEMS
		m.extendDict(m.popMarked())

	case '(': // MARK
		m.marks = append(m.marks, len(m.stack))
	case '0': // POP
		if len(m.stack) > m.floor() {
			m.pop()
		} else {
			m.popMarked()
		}
	case '1': // POP_MARK
		m.popMarked()
	case '2': // DUP
		m.push(m.top())
	case 0x94: // MEMOIZE
		m.memo[int64(len(m.memo))] = m.top()
	case 'q': // BINPUT
		m.memo[int64(m.unsigned(1))] = m.top()
	case 'r': // LONG_BINPUT
		m.memo[int64(m.unsigned(4))] = m.top()
	case 'p': // PUT
		m.memo[m.decimalIndex()] = m.top()
	case 'h': // BINGET
		m.recall(int64(m.unsigned(1)))
	case 'j': // LONG_BINGET
		m.recall(int64(m.unsigned(4)))
	case 'g': // GET
		m.recall(m.decimalIndex())

	case 'c': // GLOBAL
		m.push(m.find(m.text(m.line()), m.text(m.line())))
	case 0x93: // STACK_GLOBAL
		var module, name string
		m.fail(Scan(m.popLast(2), &module, &name))
		m.push(m.find(module, name))
	case 'R', 0x81: // REDUCE, NEWOBJ
		args := m.popTuple()
		m.push(m.call(m.pop(), args))
	case 0x92: // NEWOBJ_EX. The keywords count as one more argument.
		keywords, args := m.pop(), m.popTuple()
		m.push(m.call(m.pop(), append(slices.Clip(args), keywords)))
	case 'o': // OBJ
		if values := m.popMarked(); len(values) > 0 {
			m.push(m.call(values[0], values[1:]))
		} else {
			m.fail(errNotAFunction)
		}
	case 'i': // INST
		m.push(m.call(m.find(m.text(m.line()), m.text(m.line())), m.popMarked()))
	case 'b': // BUILD
		m.build(m.pop())
	case 'Q': // BINPERSID
		id := []any{m.pop()}
		if tuple, ok := id[0].(*List); ok {
			id = tuple.Items
		}
		m.push(m.call(&Global{"persistent ID", m.Persistent}, id))
	case 'P': // PERSID
		m.push(m.call(&Global{"persistent ID", m.Persistent}, []any{m.text(m.line())}))
	default:
		m.fail(fmt.Errorf("instruction %#02x is not one that plain data needs", op))
	}
}

func (m *machine) push(value any) { m.stack = append(m.stack, value) }

// floor is the height below which the last mark hides the stack.
func (m *machine) floor() int {
	if len(m.marks) == 0 {
		return 0
	}
	return m.marks[len(m.marks)-1]
}

func (m *machine) has(count int) bool {
	if len(m.stack)-m.floor() < count {
		m.fail(errors.New("too few values are on the stack"))
	}
	return m.err == nil
}

func (m *machine) top() any {
	if !m.has(1) {
		return nil
	}
	return m.stack[len(m.stack)-1]
}

func (m *machine) pop() any {
	value := m.top()
	if m.err == nil {
		m.stack = m.stack[:len(m.stack)-1]
	}
	return value
}

func (m *machine) popLast(count int) []any {
	if !m.has(count) {
		return nil
	}
	height := len(m.stack) - count
	values := slices.Clone(m.stack[height:])
	m.stack = m.stack[:height]
	return values
}

func (m *machine) popMarked() []any {
	if len(m.marks) == 0 {
		m.fail(errors.New("no mark is on the stack"))
		return nil
	}
	values := m.popLast(len(m.stack) - m.floor())
	m.marks = m.marks[:len(m.marks)-1]
	return values
}

func (m *machine) popTuple() []any {
	tuple := &List{}
	m.fail(Scan([]any{m.pop()}, &tuple))
	return tuple.Items
}

func (m *machine) recall(index int64) {
	value, found := m.memo[index]
	if !found {
		m.fail(fmt.Errorf("nothing was stored under %d", index))
	}
	m.push(value)
}

func (m *machine) extendList(items []any) {
	switch target := m.top().(type) {
	case *List:
		target.Items = append(target.Items, items...)
	case *Object:
		target.Args.Items = append(target.Args.Items, items...)
	default:
		m.fail(fmt.Errorf("cannot append to a %T", target))
	}
}

func (m *machine) extendDict(items []any) {
	if len(items)%2 != 0 {
		m.fail(errors.New("a key has no value"))
	}
	switch target := m.top().(type) {
	case *Dict:
		target.Items = append(target.Items, items...)
	case *Object:
		target.Items = append(target.Items, items...)
	default:
		m.fail(fmt.Errorf("cannot set an item of a %T", target))
	}
}

func (m *machine) build(state any) {
	switch target := m.top().(type) {
	case Stateful:
		m.fail(target.SetState(state))
	default:
		m.fail(fmt.Errorf("cannot set the state of a %T", target))
	}
}

func (m *machine) find(module, name string) *Global {
	m.spend((len(module) + len(name)) / 32)
	if module == "__builtin__" {
		name = cmp.Or(python2Names[name], name)
	}
	name = cmp.Or(python2Names[module], module) + "." + name
	call := findBuiltin(name)
	if call == nil {
		call = m.Find(name)
	}
	return &Global{name, call}
}

var errNotAFunction = errors.New("it calls something that is not a function")

func (m *machine) call(function any, args []any) any {
	if m.spend(len(args)); m.err != nil {
		return nil
	}
	for _, arg := range args {
		switch arg := arg.(type) {
		case string:
			m.spend(len(arg) / 32)
		case *Global:
			m.spend(len(arg.Name) / 32)
		case *List:
			m.spend(len(arg.Items))
		case *Dict:
			m.spend(len(arg.Items))
		}
	}
	if m.err != nil {
		return nil
	}
	switch function := function.(type) {
	case *Global:
		value, err := function.apply(args)
		m.fail(err)
		return value
	case *Object: // Such as a bound method.
		return newObject("builtins.object.__call__", append([]any{function}, args...))
	}
	m.fail(errNotAFunction)
	return nil
}

func (g *Global) apply(args []any) (any, error) {
	if g.Call == nil {
		return newObject(g.Name, args), nil
	}
	value, err := g.Call(args)
	if err != nil {
		return nil, fmt.Errorf("%.200s: %w", g.Name, err)
	}
	return value, nil
}

func newObject(class string, args []any) *Object {
	return &Object{Class: class, Args: List{slices.Clone(args)}}
}
