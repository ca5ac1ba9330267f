//go:build linux

package loader

import (
	"errors"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"

	"github.com/kvitto/kvitto/internal/probes"
)

// Preparation is the slow part of attaching, which needs no cgroup and so can go on while the
// caller does something else. It must end in [Preparation.Attach] or [Preparation.Discard].
type Preparation struct {
	done chan struct{}
	run  *Run // nil if it failed or has been taken
	err  error
}

// Prepare begins to find or load the probes, and to make a ring.
func Prepare(ringSize uint32) *Preparation {
	p := &Preparation{done: make(chan struct{})}
	go func() {
		defer close(p.done)
		s, err := acquire()
		if p.err = err; err != nil {
			return
		}
		ring, err := ebpf.NewMap(&ebpf.MapSpec{Name: "kvitto_ring", Type: ebpf.RingBuf, MaxEntries: ringSize})
		if err != nil {
			p.err = errors.Join(err, s.close())
			return
		}
		p.run = &Run{Ring: ring, set: s, links: map[probes.Hook]link.Link{}}
	}()
	return p
}

func (p *Preparation) take() (r *Run) {
	<-p.done
	r, p.run = p.run, nil
	return r
}

// Attach starts watching the cgroup that is open as cgroupFD. It may be called once.
func (p *Preparation) Attach(cgroupFD int, settings probes.Run) (*Run, error) {
	r := p.take()
	if r == nil {
		return nil, explain(p.err)
	}
	if err := r.attach(cgroupFD, &settings); err != nil {
		_ = r.Close() // the first error is the cause
		return nil, explain(err)
	}
	return r, nil
}

// Discard frees what Attach has not taken, and leaves nothing lingering.
func (p *Preparation) Discard() error {
	if r := p.take(); r != nil {
		return errors.Join(r.Ring.Close(), r.set.close())
	}
	return nil
}
