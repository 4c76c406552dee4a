// Package wheel writes Python wheels that hold a shared library.
package wheel

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"
)

// File is a file to install.
type File struct {
	Path string
	Data []byte
}

// Wheel is a distribution of Go functions.
type Wheel struct {
	Name, Version string
	Description   string // Its first line is the summary.
	Needs         Needs
	Files         []File
}

// Needs is what an installer must check before it installs a wheel.
type Needs struct {
	Tag      string
	Python   string // A version specifier.
	Ndbridge string // A requirement.
}

// NeedsOf returns the needs of a library for a [Platform], made by a release of ndbridge.
//
// The library is loaded with dlopen and uses nothing of Python, so it has no ABI tag. The
// releases that have its call version are those with the same major and minor numbers.
func NeedsOf(platform, release string) Needs {
	var major, minor int
	_, _ = fmt.Sscanf(release, "%d.%d", &major, &minor) // It is our own NDB_VERSION.
	return Needs{"py3-none-" + platform, ">=3.11", fmt.Sprintf("ndbridge>=%s,<%d.%d", release, major, minor+1)}
}

var (
	validName = regexp.MustCompile(`^[A-Za-z]([A-Za-z0-9_]*[A-Za-z0-9])?$`)
	// The normal forms of PEP 440, which alone may stand in a wheel's file name.
	validVersion = regexp.MustCompile(strings.ReplaceAll(
		`^N(\.N)*((a|b|rc)N)?(\.postN)?(\.devN)?(\+[a-z0-9]+(\.[a-z0-9]+)*)?$`, "N", "(0|[1-9][0-9]*)"))
)

// Check refuses a name or a version that cannot be a wheel's.
func Check(name, version string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("bad name %q: give -name with ASCII letters, digits and inner underscores", name)
	}
	if !validVersion.MatchString(version) {
		return fmt.Errorf("bad version %q: want one such as 1.2.0, 1.2.0rc1 or 1.2.0.dev3", version)
	}
	return nil
}

func (w *Wheel) stem() string { return strings.ToLower(w.Name) + "-" + w.Version }

// FileName returns the name that installers expect.
func (w *Wheel) FileName() string { return w.stem() + "-" + w.Needs.Tag + ".whl" }

// Bytes returns the archive, which depends on nothing but w.
func (w *Wheel) Bytes() ([]byte, error) {
	info := w.stem() + ".dist-info/"
	summary, _, _ := strings.Cut(w.Description, "\n\n")
	files := append(slices.Clone(w.Files),
		File{info + "METADATA", fmt.Appendf(nil, "Metadata-Version: 2.1\nName: %s\nVersion: %s\nSummary: %s\n"+
			"Requires-Python: %s\nRequires-Dist: %s\nDescription-Content-Type: text/plain\n\n%s\n",
			w.Name, w.Version, strings.Join(strings.Fields(summary), " "), w.Needs.Python, w.Needs.Ndbridge, w.Description)},
		File{info + "WHEEL", fmt.Appendf(nil, "Wheel-Version: 1.0\nGenerator: ndbridge\nRoot-Is-Purelib: false\nTag: %s\n", w.Needs.Tag)},
	)
	var record []byte
	for _, file := range files {
		sum := sha256.Sum256(file.Data)
		record = fmt.Appendf(record, "%s,sha256=%s,%d\n", file.Path, base64.RawURLEncoding.EncodeToString(sum[:]), len(file.Data))
	}
	files = append(files, File{info + "RECORD", fmt.Appendf(record, "%sRECORD,,\n", info)})

	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	// The default level would take a large share of a rebuild's time.
	archive.RegisterCompressor(zip.Deflate, func(w io.Writer) (io.WriteCloser, error) { return flate.NewWriter(w, flate.BestSpeed) })
	for _, file := range files {
		header := &zip.FileHeader{Name: file.Path, Method: zip.Deflate, Modified: time.Date(1980, 1, 2, 0, 0, 0, 0, time.UTC)}
		header.SetMode(0o644)
		entry, err := archive.CreateHeader(header)
		if err != nil {
			return nil, err
		}
		if _, err := entry.Write(file.Data); err != nil {
			return nil, err
		}
	}
	err := archive.Close()
	return data.Bytes(), err
}
