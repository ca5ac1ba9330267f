//go:build unix

package profiles

import "testing"

func TestAPlantedLinkEarnsNoGrant(t *testing.T) {
	h := newHost(t, map[string]string{
		"home/.ssh/key": "", "ws/src/f": "", "ws/out": "-> ../home/.ssh", "ws/alias": "-> src", "ws/dangling": "-> /nowhere",
		"home/via": "-> ROOT/ws/out", "cache/sub": "-> ../home/.ssh", "home/mine": "-> ../cache",
	})
	for _, fs := range []FS{
		{Write: []string{"out"}}, {Write: []string{h.expand("ROOT/ws/out")}}, {Read: []string{h.expand("ROOT/ws/out/key")}},
		{Read: []string{"~/via"}}, {Read: []string{"dangling"}}, {Write: []string{"alias"}}, {Sockets: []string{"out/key"}},
		{Devices: []string{"out"}}, {Keep: []string{"out"}}, {Write: []string{"../cache"}, Read: []string{"../cache/sub"}},
	} {
		h.Overrides.FS = fs
		h.refuses("a command could have left it")
	}
	h.Overrides.FS = FS{Read: []string{"alias"}, Write: []string{"~/mine"}, ReadIfPresent: []string{"out", "o*", "~/via"}, Seed: []string{"~/via"}}
	h.resolve().has("fs.read ROOT/ws/alias", "fs.write ROOT/home/mine").lacks("fs.read_if_present ROOT", "fs.seed")
}

func TestALinkInTheRepositoryAboveEarnsNoGrant(t *testing.T) {
	h := newHost(t, map[string]string{"repo/.git/HEAD": "", "repo/v2/out/f": "", "repo/now": "-> v2", "repo/cache": "-> ../home"})
	h.Workspace, h.Overrides.FS.Write = h.root+"/repo/now", []string{"out"}
	h.resolve().has("fs.write ROOT/repo/now/out")
	h.Overrides.FS.Write = []string{"../cache"}
	h.refuses("through the link ROOT/repo/cache")
}

func TestAProfileThatTheCommandCouldWriteIsReadOnly(t *testing.T) {
	h := newHost(t, map[string]string{
		"ws/kvitto.toml": "", "ws/job.toml": "extends = ['../out/more.toml', '../safe.toml']\nfs.write = ['../out']", "out/more.toml": "", "safe.toml": "",
		"config/policy.toml": "-> ../ws/dotfiles/policy.toml", "ws/dotfiles/policy.toml": "", "ws/link.toml": "-> ../safe.toml",
	})
	h.resolve("job.toml").lacks("safe.toml").
		has("fs.read ROOT/ws/kvitto.toml", "fs.read ROOT/ws/job.toml", "fs.read ROOT/out/more.toml", "fs.read ROOT/ws/dotfiles/policy.toml")
	h.refuses("name it as ROOT/safe.toml", "link.toml")
	h.Overrides.FS.Write = []string{"job.toml"}
	h.resolve("job.toml").lacks("fs.read ROOT/ws/job.toml")
}
