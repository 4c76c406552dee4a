// Package crowded has names that differ in Go and in Python, but not in C.
package crowded

//ndbridge:export
type Store struct{ Name string }

func (*Store) GetName() int { return 0 }
