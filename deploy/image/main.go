// Command image packs one static program as a container image, with no daemon and no base image.
package main

import (
	"archive/tar"
	"bytes"
	"debug/buildinfo"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const bin = "/usr/bin"

func main() {
	tag := flag.String("tag", "latest", "the image's `tag`; its name is the program's")
	flag.Parse()
	if flag.NArg() != 2 {
		fmt.Fprintln(os.Stderr, "usage: image [-tag TAG] PROGRAM ARCHIVE")
		os.Exit(2)
	}
	if err := pack(flag.Arg(0), *tag, flag.Arg(1)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// pack gives the same archive for the same program.
func pack(program, tag, archive string) error {
	info, err := buildinfo.ReadFile(program)
	if err != nil {
		return err
	}
	path := filepath.Join(bin, filepath.Base(program))
	config := &v1.ConfigFile{OS: "linux", Config: v1.Config{Entrypoint: []string{path}, Env: []string{"PATH=" + bin}}}
	for _, setting := range info.Settings {
		if setting.Key == "GOARCH" {
			config.Architecture = setting.Value
		}
	}
	image, err := mutate.ConfigFile(empty.Image, config)
	if err != nil {
		return err
	}
	layer, err := layerOf(program, path)
	if err != nil {
		return err
	}
	image, err = mutate.AppendLayers(image, layer)
	if err != nil {
		return err
	}
	reference, err := name.NewTag(filepath.Base(program) + ":" + tag)
	if err != nil {
		return err
	}
	return tarball.WriteToFile(archive, reference, image)
}

func layerOf(program, path string) (v1.Layer, error) {
	content, err := os.ReadFile(program)
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	if err := w.WriteHeader(&tar.Header{Name: path[1:], Mode: 0o755, Size: int64(len(content))}); err != nil {
		return nil, err
	}
	_, err = w.Write(content)
	if err := errors.Join(err, w.Close()); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil })
}
