package fastpath

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/weir-lb/weir/bpf"
	"github.com/weir-lb/weir/fastpath/xsk"
)

// A Finding is the result of one check.
type Finding struct {
	Grade   Grade  `json:"grade"`
	Check   string `json:"check"`
	Message string `json:"message"`
	Mend    string `json:"mend,omitempty"` // a command
}

// A Grade says how much a Finding matters.
type Grade string

// The grades.
const (
	Sound    Grade = "ok"
	Doubtful Grade = "warning" // it works, but more slowly or not for all traffic
	Broken   Grade = "failed"
)

// An examination collects findings.
type examination struct {
	Config
	cards    *inspector
	running  []InterfaceStats
	findings []Finding
}

func (x *examination) find(grade Grade, check, message, mend string) {
	x.findings = append(x.findings, Finding{grade, check, message, mend})
}

// judge takes an error that may be nil, and may be a flaw.
func (x *examination) judge(check string, err error, sound, mend string) {
	if f, ok := errors.AsType[flaw](err); ok {
		x.find(Broken, check, f.device+": "+f.problem, f.command)
	} else if err != nil {
		x.find(Broken, check, err.Error(), mend)
	} else {
		x.find(Sound, check, sound, "")
	}
}

// Examine checks whether this process could Open c, and how well that would work. It attaches nothing, and changes
// nothing. Running describes the Forwarder that has the interfaces already, if one has.
func Examine(c Config, running []InterfaceStats) ([]Finding, error) {
	cards, err := newInspector()
	if err != nil {
		return nil, err
	}
	defer cards.close() //nolint:errcheck // nothing was written to it
	x := &examination{Config: c, cards: cards, running: running}
	if x.privileges() {
		var name unix.Utsname
		_ = unix.Uname(&name) // fails only for a bad pointer
		x.judge("kernel", tryKernel(c.Express), "Linux "+unix.ByteSliceToString(name.Release[:])+" has AF_XDP, and accepts the programs",
			"apt install linux-image-$(dpkg --print-architecture) && reboot  # Linux 5.18 or later, with CONFIG_XDP_SOCKETS")
	}
	if c.PinDir != "" {
		x.pinDir()
	}
	if len(c.CPUs) > 0 {
		x.judge("cpus", tryCPUs(c.CPUs), fmt.Sprint("workers can run on ", c.CPUs), "lscpu --extended  # and name CPUs that are online under workers.cpus")
	}
	links, err := findLinks(c.Interfaces)
	var w *wiring
	if err == nil {
		w, err = readWiring(cards, tracesOf(c.Interfaces, links))
	}
	const chooseAnother = "ip -brief link  # and name one of these in the file"
	if err != nil {
		x.judge("interface", err, "", chooseAnother)
		return x.findings, nil
	}
	for _, fault := range w.faults() {
		x.judge("interface", fault, "", chooseAnother)
	}
	for i := range w.ports {
		x.port(&w.ports[i])
	}
	return x.findings, nil
}

// privileges reports whether they are enough to try the kernel.
func (x *examination) privileges() bool {
	var missing []string
	for name, has := range map[string]bool{
		"CAP_BPF": capable(unix.CAP_BPF, unix.CAP_SYS_ADMIN), "CAP_NET_ADMIN": capable(unix.CAP_NET_ADMIN), "CAP_NET_RAW": capable(unix.CAP_NET_RAW),
	} {
		if !has {
			missing = append(missing, name)
		}
	}
	var limit unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit) // fails only for a limit that does not exist
	switch slices.Sort(missing); {
	case len(missing) > 0:
		x.find(Broken, "privileges", "this process lacks "+strings.Join(missing, ", ")+", so the kernel was not tried", "sudo weir doctor")
	case !capable(unix.CAP_IPC_LOCK) && limit.Cur != unix.RLIM_INFINITY:
		message := fmt.Sprintf("without CAP_IPC_LOCK, %d MiB can be locked; a queue needs up to 12, or 24 with zero-copy "+
			"or jumbo frames, and 64 queues up to %d", limit.Cur>>20, bufferBudget>>20)
		x.find(Doubtful, "privileges", message, "ulimit -l unlimited")
	default:
		x.find(Sound, "privileges", "this process has all that Weir needs", "")
	}
	return len(missing) == 0
}

func tryKernel(express bool) error {
	socket, err := unix.Socket(unix.AF_XDP, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open an AF_XDP socket: %w", err)
	}
	defer unix.Close(socket) //nolint:errcheck // it was never used
	maps, err := bpf.NewMaps(MinFlows, 1)
	if err != nil {
		return err
	}
	defer maps.Close() //nolint:errcheck // nor were these
	load := func() (*bpf.Steering, error) { return bpf.NewSteering(maps) }
	if express {
		lane, err := bpf.NewExpress(maps)
		if err != nil {
			return err
		}
		defer lane.Close() //nolint:errcheck // nor this
		load = func() (*bpf.Steering, error) { return lane.NewSteering(nil, false) }
	}
	steering, err := load()
	if err != nil {
		return err
	}
	return steering.Close()
}

func tryCPUs(cpus []int) error {
	result := make(chan error)
	go func() {
		var errs []error
		for _, cpu := range cpus {
			errs = append(errs, (&worker{cpu: cpu}).pin())
		}
		result <- cmp.Or(errs...)
	}()
	return <-result
}

func (x *examination) pinDir() {
	const loss = ", so a restart ends NAT connections"
	missing, mount := x.PinDir+" is not on a BPF file system", "mount -m -t bpf bpf "+filepath.Dir(x.PinDir)
	mounted := onBPFFS(x.PinDir) || onBPFFS(filepath.Dir(x.PinDir))
	foreign := checkOwner(x.PinDir, x.Owner)
	switch {
	case x.Persistence == PersistNever:
	case !mounted && x.Persistence == PersistAlways:
		x.find(Broken, "persist", missing, mount)
	case !mounted:
		x.find(Doubtful, "persist", missing+loss, mount)
	case foreign != nil && x.Persistence == PersistIfPossible:
		x.find(Doubtful, "persist", "is off"+loss+": "+foreign.Error(), "weir detach --bpf-dir "+x.PinDir)
	default:
		x.find(Sound, "persist", x.PinDir+" is on a BPF file system", "")
	}
}

// hasPins reports whether a start would take over or remove what is pinned.
func (x *examination) hasPins() bool {
	if x.PinDir == "" {
		return false
	}
	return x.Persistence == PersistAlways || onBPFFS(x.PinDir) && checkOwner(x.PinDir, x.Owner) == nil
}

func (x *examination) port(p *port) {
	attrs := p.device.Attrs()
	name := attrs.Name
	switch {
	case attrs.RawFlags&unix.IFF_UP == 0:
		x.find(Broken, "link", name+" is down", "ip link set "+name+" up")
	case attrs.RawFlags&unix.IFF_LOWER_UP == 0:
		x.find(Doubtful, "link", name+" has no carrier; see to its cable and its switch", "ethtool "+name)
	default:
		x.find(Sound, "link", name+" is up", "")
	}
	x.driver(p)
	x.program(attrs)
	x.queues(attrs)
	x.judge("mtu", checkMTU(name, attrs.MTU), fmt.Sprintf("%s has %d", name, attrs.MTU), "")
	x.offloads(p)
}

func (x *examination) driver(p *port) {
	card := x.cards.card(p.device)
	subject := card.name + ": " + card.driver
	withoutNative := Doubtful
	if x.XDPMode == XDPNative {
		withoutNative = Broken
	}
	obstacles, obstructed := card.obstacles()
	attrs := p.device.Attrs()
	runsNative := attrs.Xdp != nil && attrs.Xdp.Attached && !runsGeneric(attrs)
	useGeneric := "ethtool -i " + card.name + "  # and choose another interface, or write xdpMode: generic"

	switch {
	case x.XDPMode == XDPGeneric:
		x.find(Sound, "driver", subject+" is to run generic XDP, which copies each packet", "")
	case card.neverNative() != "":
		x.find(withoutNative, "driver", card.name+": "+card.neverNative()+", and generic XDP is slower", useGeneric)
	case obstructed && !runsNative: // before the features: ENA lists none while it has too many queues
		x.find(withoutNative, "driver", card.name+": "+obstacles.problem, obstacles.command)
	case !card.featuresKnown:
		x.find(Sound, "driver", subject+"; before Linux 6.3, only a start shows whether that has native XDP", "")
	case card.features&xdpZeroCopy != 0:
		x.find(Sound, "driver", subject+" has native XDP"+x.zeroCopy(card), "")
	case card.features&xdpRedirects != 0:
		x.find(Sound, "driver", subject+" has native XDP, and copies each packet", "")
	default:
		x.find(withoutNative, "driver", subject+" has no native XDP as it is set up, and generic XDP is slower", useGeneric)
	}
}

// zeroCopy says what becomes of it on a card whose driver lists it. Only a bind shows whether the driver agrees.
func (x *examination) zeroCopy(c card) string {
	// The stats of a bond describe its first port.
	i := slices.IndexFunc(x.running, func(i InterfaceStats) bool { return i.Name == c.name || slices.Index(i.Ports, c.name) == 0 })
	switch {
	case x.NoZeroCopy:
		return ", and copies each packet because of zeroCopy: false"
	case x.Express:
		return ", and copies the workers' packets because of express: true"
	case i >= 0 && x.running[i].ZeroCopy:
		return " and zero-copy"
	case i >= 0:
		return ", and copies each packet; Weir's log says why"
	case xsk.Config{FrameLen: c.mtu + cardFrameOverhead}.Chains():
		return fmt.Sprintf(", and zero-copy at MTU %d only if it can chain frames", c.mtu)
	}
	return " and offers zero-copy"
}

func (x *examination) program(attrs *netlink.LinkAttrs) {
	name, off := attrs.Name, "xdp"
	if attrs.Xdp == nil || !attrs.Xdp.Attached {
		x.find(Sound, "xdp", name+" has no program", "")
		return
	} else if runsGeneric(attrs) {
		off = "xdpgeneric"
	}
	ours := slices.ContainsFunc(x.running, func(i InterfaceStats) bool { return i.Name == name || slices.Contains(i.Ports, name) })
	switch program := programName(attrs.Xdp.ProgId); {
	case !ours && !strings.HasPrefix(program, "weir_"):
		x.find(Broken, "xdp", fmt.Sprintf("%s has the foreign program %d %s; stop whatever owns it, or else remove it", name, attrs.Xdp.ProgId, program), "ip link set dev "+name+" "+off+" off")
	case !ours && !x.hasPins():
		x.find(Doubtful, "xdp", name+" has the program of another Weir, running or stopped. That one's next start takes it over; removing it ends its connections",
			"systemctl start weir  # or else: weir detach")
	case runsGeneric(attrs) && x.XDPMode != XDPGeneric:
		x.find(Doubtful, "xdp", name+" runs Weir in generic mode, which is slower; its log says why", "journalctl -u weir -g XDP")
	case runsGeneric(attrs):
		x.find(Sound, "xdp", name+" runs Weir in generic mode", "")
	default:
		x.find(Sound, "xdp", name+" runs Weir in native mode", "")
	}
}

// programName is empty without CAP_SYS_ADMIN.
func programName(id uint32) string {
	program, err := ebpf.NewProgramFromID(ebpf.ProgramID(id))
	if err != nil {
		return ""
	}
	defer program.Close()
	info, err := program.Info()
	if err != nil {
		return ""
	}
	return info.Name
}

func (x *examination) queues(attrs *netlink.LinkAttrs) {
	receive, send, err := countQueues(x.cards.tool, attrs)
	queues := min(receive, send)
	if err == nil && queues < len(x.CPUs) {
		f := tooFewQueues(x.cards.tool, attrs.Name, queues, len(x.CPUs))
		x.find(Doubtful, "queues", f.device+": "+f.problem, f.command)
		return
	}
	x.judge("queues", err, fmt.Sprintf("%s has %d", attrs.Name, queues), "ethtool -l "+attrs.Name)
}

func (x *examination) offloads(p *port) {
	name := p.device.Attrs().Name
	if x.cards.offload(name, "rx-lro").Active {
		x.find(Broken, "offloads", name+" merges packets before XDP sees them", "ethtool -K "+name+" lro off")
	}
	advice, foreignPeer := foreignPeerAdvice(p.device)
	switch {
	case foreignPeer:
		x.find(Doubtful, "offloads", name+" "+advice.problem, advice.command)
	case p.crossesVLANs: // which is a finding of its interface
	case x.cards.tagOffloadsOn(p.device) != 0:
		x.find(Sound, "offloads", name+" has VLAN offloads, which Weir turns off while it is attached", "")
	default:
		x.find(Sound, "offloads", name+" removes no VLAN tag that Weir needs", "")
	}
}
