package profiles

// ParseLimits reads limits as [Limits.Requested] holds them.
func ParseLimits(requested map[string]string) (Limits, error) {
	values := map[string]any{}
	for key, value := range requested {
		values[key] = value
	}
	return resolveLimits(values)
}
