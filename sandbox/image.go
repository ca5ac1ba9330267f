//go:build linux

package sandbox

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"syscall"

	"github.com/kvitto/kvitto/enforce"
	"github.com/kvitto/kvitto/internal/images"
	"github.com/kvitto/kvitto/receipt"
)

// obtainImage has the policy's image, if it names one, kept in the cache until releaseImage.
func (r *run) obtainImage() (err error) {
	if r.policy.FS.Image == "" {
		return nil
	}
	reference := r.policy.FS.Image
	if r.fork != nil && images.Pinned(reference) == "" {
		reference += "@" + r.fork.Image
	}
	ctx, stop := context.WithCancelCause(r.ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for ctx.Err() == nil {
			select {
			case <-ctx.Done():
			case s, open := <-r.Signals:
				if !open {
					return
				} else if s == syscall.SIGINT || s == syscall.SIGTERM || s == syscall.SIGHUP || s == syscall.SIGQUIT {
					stop(fmt.Errorf("kvitto got the signal %q", s))
				}
			}
		}
	})
	r.image, err = images.In(r.dirs.State).Obtain(ctx, r.user, reference, r.OnPull)
	stop(nil)
	watching.Wait()
	if cause := context.Cause(ctx); err == nil && cause != context.Canceled { //nolint:errorlint // It is what stop(nil) leaves.
		return receipt.Errorf("image", "the run did not start: %w", cause).WithHint("the image is in the cache now")
	}
	return err
}

func (r *run) releaseImage() {
	if r.image != nil {
		_ = r.image.Close() // it was only read
	}
}

// root is the image as a plan takes it.
func (r *run) root() enforce.Image {
	if r.image == nil {
		return enforce.Image{}
	}
	image := enforce.Image{Root: r.image.Root, Env: r.image.Env}
	if r.Guest != nil && r.Guest.UID != 0 {
		image.AsOwner = r.asOwner
	}
	return image
}

// callersEnv leaves out the image's variables. They are no secrets of the caller's, and an
// image must not choose which words are struck from the record.
func (r *run) callersEnv() []string {
	return slices.DeleteFunc(slices.Clone(r.plan.Env), func(entry string) bool { return slices.Contains(r.root().Env, entry) })
}

func (r *run) describeImage() *receipt.Image {
	if r.image == nil {
		return nil
	}
	return &receipt.Image{Reference: r.policy.FS.Image, Digest: r.image.Digest, Index: r.image.Index, Platform: images.Platform}
}
