package emit

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/ndbridge/ndbridge/cmd/ndbridge/internal/api"
)

func TestAFieldWhoseNameIsTakenInCIsAnError(t *testing.T) {
	packages, err := api.Load(nil, []string{"./testdata/crowded"})
	require.NoError(t, err)
	_, err = C("crowded", packages)
	require.ErrorContains(t, err, "crowded.go:5:6: two things are named crowded_store_get_name in C")
}
