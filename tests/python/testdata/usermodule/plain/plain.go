// Package plain cannot import the internal package that it is built with.
package plain

//ndbridge:export
func One() int { return 1 }
