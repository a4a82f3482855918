package trace

import (
	"errors"
	"io"
	"strings"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"github.com/google/gopacket/pcapgo"

	"github.com/weir-lb/weir/fastpath"
)

// A File is in the pcapng format. A packet's verdict is in the name of its interface, as in "eth0 drop firewall".
type File struct {
	writer     *pcapgo.NgWriter
	interfaces map[string]int
}

func interfaceOf(name string) pcapgo.NgInterface {
	return pcapgo.NgInterface{Name: name, LinkType: layers.LinkTypeEthernet, TimestampResolution: 9}
}

// NewFile writes the header.
func NewFile(w io.Writer) (*File, error) {
	options := pcapgo.NgWriterOptions{SectionInfo: pcapgo.NgSectionInfo{Application: "weir"}}
	writer, err := pcapgo.NewNgWriterInterface(w, interfaceOf("weir"), options)
	if err != nil {
		return nil, err
	}
	return &File{writer, make(map[string]int)}, writer.Flush()
}

// Write holds nothing back, so that the file can be read as it grows.
func (f *File) Write(s fastpath.CapturedPacket) error {
	index, err := f.interfaceIndex(strings.TrimSpace(s.Interface + " " + verdict(s) + " " + s.Drop))
	if err != nil {
		return err
	}
	info := gopacket.CaptureInfo{Timestamp: s.Time, CaptureLength: len(s.Frame), Length: s.Length, InterfaceIndex: index}
	return errors.Join(f.writer.WritePacket(info, s.Frame), f.writer.Flush())
}

// interfaceIndex declares an interface when it is first named.
func (f *File) interfaceIndex(name string) (int, error) {
	if index, known := f.interfaces[name]; known {
		return index, nil
	}
	index, err := f.writer.AddInterface(interfaceOf(name))
	if err != nil {
		return 0, err
	}
	f.interfaces[name] = index
	return index, nil
}
