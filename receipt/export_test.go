package receipt

import "os"

// Abandon is [Signer.Abandon] without the signature.
func Abandon(dir string) (bool, error) {
	return abandon(dir, func(root *os.Root, r *Receipt) error {
		_, err := writeReceipt(root, r)
		return err
	})
}
