// Package checked is the checked mode, which finds misused slices of tensor memory.
package checked

import (
	"os"
	"slices"
)

// On reports whether the mode is on. It never changes.
var On = race || !slices.Contains([]string{"", "0"}, os.Getenv("NDBRIDGE_CHECK"))
