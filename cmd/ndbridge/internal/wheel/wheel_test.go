package wheel

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCheck(t *testing.T) {
	for _, version := range []string{"0.1.0", "2", "1.2rc1", "1.0.post2.dev3+abc.1"} {
		require.NoError(t, Check("my_lib2", version))
	}
	for _, version := range []string{"", "v1", "1-2", "01", "1.0\n"} {
		require.ErrorContains(t, Check("lib", version), "bad version")
	}
	for _, name := range []string{"", "a-b", "../a", "a_", "2a"} {
		require.ErrorContains(t, Check(name, "1"), "bad name")
	}
}

func TestAWheelNeedsItsOwnSeriesOfReleases(t *testing.T) {
	require.Equal(t, "ndbridge>=0.3.0,<0.4", NeedsOf("linux_x86_64", "0.3.0").Ndbridge)
	require.Equal(t, "ndbridge>=1.9.2,<1.10", NeedsOf("linux_x86_64", "1.9.2").Ndbridge)
}

func TestPlatformRefusesOtherFiles(t *testing.T) {
	_, err := Platform([]byte("MZ, and so not an ELF file"), nil)
	require.ErrorContains(t, err, "only Linux")
}

func TestParseTarget(t *testing.T) {
	for tag, want := range map[string]Target{
		"manylinux_2_17_x86_64": {17, "x86_64"}, "manylinux2014_aarch64": {17, "aarch64"}, "manylinux_2_28_aarch64": {28, "aarch64"},
	} {
		got, err := ParseTarget(tag)
		require.NoError(t, err)
		require.Equal(t, want, *got)
	}
	for _, tag := range []string{"", "linux_x86_64", "manylinux_2_12_x86_64", "manylinux_2_17_i686", "musllinux_1_2_x86_64"} {
		_, err := ParseTarget(tag)
		require.ErrorContains(t, err, "want manylinux_2_17_x86_64")
	}
}
