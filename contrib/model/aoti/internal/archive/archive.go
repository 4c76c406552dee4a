// Package archive reads the .pt2 file of a compiled model.
//
// The compiled code checks nothing, and its C interface tells nothing of dtypes, lengths or
// strides. So ndbridge.export_model writes those into the file, and this package reads them.
package archive

import (
	"archive/zip"
	"bytes"
	"debug/elf"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/cpu"
)

// maxText limits the size of a JSON file.
const maxText = 1 << 28

var errNoFile = errors.New("the archive has no")

// Archive is an open .pt2 file.
type Archive struct {
	io.Closer
	files []*zip.File
}

// Open opens an archive.
func Open(name string) (*Archive, error) {
	reader, err := zip.OpenReader(name)
	if err != nil {
		return nil, err
	}
	return &Archive{reader, reader.File}, nil
}

func unsupported(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errors.ErrUnsupported, fmt.Sprintf(format, args...))
}

// copyFile writes out the file whose name has a suffix, and verifies its checksum.
func (a *Archive) copyFile(w io.Writer, suffix string, limit uint64) error {
	i := slices.IndexFunc(a.files, func(f *zip.File) bool { return strings.HasSuffix(f.Name, suffix) })
	if i < 0 {
		return fmt.Errorf("%w *%s", errNoFile, suffix)
	}
	file := a.files[i]
	if file.UncompressedSize64 > limit {
		return fmt.Errorf("%s is larger than %d bytes", file.Name, limit)
	}
	r, err := file.Open()
	if err == nil {
		defer r.Close()
		_, err = io.Copy(w, r)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", file.Name, err)
	}
	return nil
}

func (a *Archive) text(suffix string) ([]byte, error) {
	var text bytes.Buffer
	err := a.copyFile(&text, suffix, maxText)
	return text.Bytes(), err
}

// Program reads what the model requires, and refuses one that cannot run here.
func (a *Archive) Program() (*Program, error) {
	description, err := a.text("/extra/ndbridge.json")
	if errors.Is(err, errNoFile) {
		return nil, unsupported("the file does not describe its inputs, so no run could be checked: write it with "+
			"ndbridge.export_model, and as .onnx, for the engine onnx, if it has Go operators%s", a.externalOperators())
	}
	if err != nil {
		return nil, err
	}
	metadata, err := a.text(".wrapper_metadata.json")
	if err != nil {
		return nil, err
	}
	if err := checkTarget(metadata); err != nil {
		return nil, err
	}
	return parse(description)
}

// externalOperators names, for a message, the operators that the code would call through torch.
func (a *Archive) externalOperators() string {
	var external struct {
		Nodes []struct{ Node struct{ Target string } }
	}
	if text, err := a.text(".wrapper.json"); err != nil || json.Unmarshal(text, &external) != nil || len(external.Nodes) == 0 {
		return ""
	}
	return " (it calls " + external.Nodes[0].Node.Target + ")"
}

// checkTarget refuses code that would stop the process with an illegal instruction.
func checkTarget(metadata []byte) error {
	var target struct {
		Device       string `json:"AOTI_DEVICE_KEY"`
		System       string `json:"AOTI_PLATFORM"`
		Machine      string `json:"AOTI_MACHINE"`
		Instructions string `json:"AOTI_CPU_ISA"`
	}
	if err := json.Unmarshal(metadata, &target); err != nil {
		return fmt.Errorf("the archive's metadata: %w", err)
	}
	if target.Device != "cpu" {
		return unsupported("want a model for the cpu, got one for %q", target.Device)
	}
	architecture := map[string]string{"x86_64": "amd64", "aarch64": "arm64"}[target.Machine]
	if target.System != "" && target.System != runtime.GOOS || architecture != "" && architecture != runtime.GOARCH {
		return unsupported("the model was compiled for %s on %s", target.System, target.Machine)
	}
	present := map[string]bool{
		"AVX2": cpu.X86.HasAVX2, "AVX512": cpu.X86.HasAVX512, "AVX512_VNNI": cpu.X86.HasAVX512VNNI,
		"AMX_TILE": cpu.X86.HasAMXTile, "SVE256": cpu.ARM64.HasSVE,
	}
	for name := range strings.FieldsSeq(target.Instructions) {
		if has, known := present[name]; known && !has {
			return unsupported("the model was compiled for %s, which this processor lacks", name)
		}
	}
	return nil
}

// ExtractLibrary writes the model's shared library to file.
func (a *Archive) ExtractLibrary(file *os.File) error {
	if err := a.copyFile(file, ".wrapper.so", 1<<62); err != nil {
		return err
	}
	if err := prepareLibrary(file); err != nil {
		return fmt.Errorf("the model's library is damaged: %w", err)
	}
	return nil
}

// prepareLibrary refuses a file that is cut short, which the loader would fault on. It also
// drops the executable stack that torch 2.16 asks for by accident, and glibc 2.41 refuses.
func prepareLibrary(file *os.File) error {
	var header elf.Header64
	if err := binary.Read(io.NewSectionReader(file, 0, 64), binary.NativeEndian, &header); err != nil {
		return err
	}
	library, err := elf.NewFile(file)
	if err != nil {
		return err
	}
	for i, segment := range library.Progs {
		switch {
		case segment.Type == elf.PT_LOAD && segment.Filesz > 0:
			_, err = segment.ReadAt(make([]byte, 1), int64(segment.Filesz)-1)
		case segment.Type == elf.PT_GNU_STACK:
			flagsAt := int64(header.Phoff) + int64(i)*int64(header.Phentsize) + 4
			_, err = file.WriteAt(binary.NativeEndian.AppendUint32(nil, uint32(segment.Flags&^elf.PF_X)), flagsAt)
		}
		if err != nil {
			return err
		}
	}
	return weakenUniqueSymbols(file, library)
}

// weakenUniqueSymbols gives the symbols that GCC has marked unique the binding of -fno-gnu-unique.
// glibc never unloads the first library that defines such a symbol, and this one holds the weights.
func weakenUniqueSymbols(file *os.File, library *elf.File) error {
	table := library.SectionByType(elf.SHT_DYNSYM)
	if table == nil {
		return nil
	}
	symbols, err := table.Data()
	if err != nil {
		return err
	}
	const infoAt, unique = 4, elf.STB_LOOS
	for i := infoAt; i < len(symbols); i += elf.Sym64Size {
		if elf.ST_BIND(symbols[i]) == unique {
			symbols[i] = elf.ST_INFO(elf.STB_WEAK, elf.ST_TYPE(symbols[i]))
		}
	}
	_, err = file.WriteAt(symbols, int64(table.Offset))
	return err
}
