package receipt_test

import (
	"testing"

	rt "github.com/kvitto/kvitto/internal/recordtest"
	"github.com/kvitto/kvitto/receipt"
)

func TestALossOfUnknownSizeStaysUnknown(t *testing.T) {
	d := rt.Start(t, "", receipt.Net)
	d.Writer.Journal().AddGap(receipt.Net, receipt.Gap{Reason: receipt.RingFull})
	if c := d.Lose(receipt.Net, 3).Settle().Sign(rt.NewKey(t)).Receipt.Coverage[receipt.Net]; c.Gaps[0].Count != nil {
		t.Errorf("the gap has the count %d", *c.Gaps[0].Count)
	}
}

func TestOnlyASettledRunHasCounts(t *testing.T) {
	d := rt.Start(t, "", receipt.Net)
	d.Writer.Journal().Saw(receipt.Net, 0)
	rt.Must(t, d.Writer.Save(d.Receipt))
	if c := d.Receipt.Coverage[receipt.Net]; c.Seen != nil || len(c.Gaps) != 1 || c.Gaps[0].Reason != receipt.Unfinished {
		t.Errorf("while it runs: %+v", c)
	}
	if c := d.Refuse().Sign(rt.NewKey(t)).Receipt.Coverage[receipt.Net]; c.Status != receipt.Unavailable {
		t.Errorf("when it is refused: %+v", c)
	}
}
