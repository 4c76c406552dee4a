package model_test

// testdata/timer imports this, and go mod tidy does not look there.
import _ "github.com/ndbridge/ndbridge/ndarray/ndfile"
