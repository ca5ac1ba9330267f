package main

// verbs lists the subcommands in the order in which help shows them.
func verbs() []verb {
	return []verb{
		runVerb(),
		agentVerb(),
		allowVerb(),
		runsVerb(),
		showVerb(),
		eventsVerb(),
		verifyVerb(),
		gateVerb(),
		exportVerb(),
		reportVerb(),
		compareVerb(),
		explainVerb(),
		profilesVerb(),
		trustVerb(),
		learnVerb(),
		secretVerb(),
		keygenVerb(),
		gcVerb(),
		completionVerb(),
		versionVerb(),
	}
}
