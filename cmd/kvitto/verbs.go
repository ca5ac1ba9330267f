package main

// verbs lists the subcommands in the order in which help shows them.
func verbs() []verb {
	return []verb{
		runsVerb(),
		showVerb(),
		eventsVerb(),
		versionVerb(),
	}
}
