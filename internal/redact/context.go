package redact

import "strings"

// inContext replaces the values that the text before them marks as secret. A shell
// script is one argument, so this also reads flags inside a string.
func inContext(s string) string {
	var out strings.Builder
	copied := 0
	for i := 0; i < len(s); i++ {
		if s[i] != '=' && s[i] != ':' && s[i] != ' ' {
			continue
		}
		if from, to := secretAfter(s, i); to > from {
			out.WriteString(s[copied:from])
			out.WriteString(Mark)
			copied = to
			i = to - 1
		}
	}
	if copied == 0 {
		return s
	}
	return out.String() + s[copied:]
}

// secretAfter returns the span of the secret that the separator s[i] introduces, if any.
func secretAfter(s string, i int) (from, to int) {
	name := s[nameStart(s, i):i]
	switch {
	case strings.HasPrefix(s[i:], "://"):
		return userinfo(s, i+len("://"))
	case name == "":
	case s[i] == '=' && IsSecretName(name):
		return value(s, i+1)
	case s[i] == ' ' && isSecretFlag(name) && !strings.HasPrefix(s[i+1:], "-"):
		return value(s, i+1)
	case s[i] == ' ' && isUserFlag(name):
		from, to = value(s, i+1)
		if user, _, ok := strings.Cut(s[from:to], ":"); ok && !isNumber(user) {
			return from + len(user) + 1, to
		}
	case s[i] == ':' && isSecretHeader(name):
		return headerValue(s, i+1)
	}
	return 0, 0
}

// nameStart returns where the flag, variable or header name that ends at s[end] begins.
// It looks back a bounded way, which keeps the whole scan linear.
func nameStart(s string, end int) int {
	const longest = 128
	start := end
	for start > 0 && end-start < longest && (isAlnum(s[start-1]) || s[start-1] == '_' || s[start-1] == '-') {
		start--
	}
	return start
}

func isSecretHeader(name string) bool {
	name = strings.ToLower(name)
	return strings.HasSuffix(name, "authorization") || name == "cookie" ||
		strings.Contains(name, "-") && name[0] != '-' && IsSecretName(name)
}

// value spans a quoted string or a word. A reference such as $TOKEN is no secret.
func value(s string, from int) (int, int) {
	stop := " \t\r\n&;|'\""
	if from < len(s) && (s[from] == '\'' || s[from] == '"') {
		stop = s[from:from+1] + "\n"
		from++
	}
	if strings.HasPrefix(s[from:], "$") {
		return from, from
	}
	return from, until(s, from, stop)
}

func headerValue(s string, from int) (int, int) {
	for from < len(s) && s[from] == ' ' {
		from++
	}
	for _, scheme := range []string{"bearer ", "basic ", "token "} {
		if len(s)-from > len(scheme) && strings.EqualFold(s[from:from+len(scheme)], scheme) {
			from += len(scheme)
		}
	}
	return value(s, from)
}

// userinfo spans the password in a URL's authority. A lone user, as in ssh://git@host,
// stays: if it is a token, its shape gives it away.
func userinfo(s string, start int) (int, int) {
	authority := s[start:until(s, start, "/?# \t\r\n'\"")]
	at := strings.LastIndexByte(authority, '@')
	colon := strings.IndexByte(authority, ':')
	if colon < 0 || at < colon {
		return 0, 0
	}
	return start + colon + 1, start + at
}

func until(s string, from int, stop string) int {
	if n := strings.IndexAny(s[from:], stop); n >= 0 {
		return from + n
	}
	return len(s)
}
