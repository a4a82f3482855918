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

// A File is in the pcapng format. A packet's fate is in the name of its interface, such as "eth0 drop firewall".
type File struct {
	writer     *pcapgo.NgWriter
	interfaces map[string]int
}

func interfaceOf(name string) pcapgo.NgInterface {
	return pcapgo.NgInterface{Name: name, LinkType: layers.LinkTypeEthernet, TimestampResolution: 9}
}

// NewFile writes the header.
func NewFile(w io.Writer) (*File, error) {
	writer, err := pcapgo.NewNgWriterInterface(w, interfaceOf("weir"), pcapgo.NgWriterOptions{SectionInfo: pcapgo.NgSectionInfo{Application: "weir"}})
	if err != nil {
		return nil, err
	}
	return &File{writer, make(map[string]int)}, writer.Flush()
}

// Write holds nothing back, so that the file can be read as it grows.
func (f *File) Write(s fastpath.Sighting) (err error) {
	name := strings.TrimSpace(s.Interface + " " + fate(s) + " " + s.Drop)
	if _, known := f.interfaces[name]; !known {
		if f.interfaces[name], err = f.writer.AddInterface(interfaceOf(name)); err != nil {
			return err
		}
	}
	info := gopacket.CaptureInfo{Timestamp: s.Time, CaptureLength: len(s.Frame), Length: s.Length, InterfaceIndex: f.interfaces[name]}
	return errors.Join(f.writer.WritePacket(info, s.Frame), f.writer.Flush())
}
