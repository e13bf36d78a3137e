# Prepares a page of docs/ for lowdown. Takes the variables `name` and `summary`.
# Tables become lists, which fit a terminal, and links to other pages name their man pages.

function unlink(text,    link, label, page, done) {
	while (match(text, /\[[^][]*\]\([^()]*\)/)) {
		done = done substr(text, 1, RSTART - 1)
		link = substr(text, RSTART + 1, RLENGTH - 2)
		text = substr(text, RSTART + RLENGTH)
		label = page = link
		sub(/\]\(.*/, "", label)
		sub(/.*\]\(/, "", page)
		sub(/#.*/, "", page)
		done = done label (page in pages ? " (see " pages[page] ")" : "")
	}
	return done text
}

BEGIN {
	pages["arguments.md"] = "gpud-arguments(7)"
	pages["gpuctl.md"] = "gpuctl(1)"
	pages["jobs.md"] = "gpud-jobs(7)"
	pages["kernels.md"] = "gpud-kernels(7)"
	pages["library.md"] = "libgpud(3)"
	pages["ops.md"] = "gpud-ops(7)"
	pages["protocol.md"] = "gpud-protocol(7)"
}

NR == 1 { print "# NAME\n\n" name " - " summary "\n\n# DESCRIPTION"; next }
/^```/ { in_code = !in_code }
in_code { print; next }
/^## / { print toupper(substr($0, 2)); next }
/^###/ { print substr($0, 2); next }

!/^\|/ { n_columns = 0; print unlink($0); next }
/^\|[-|: ]*$/ { next }
!n_columns { n_columns = split($0, headings, / *\| */) - 2; next }
{
	split(unlink($0), cells, / *\| */)
	printf "%s\n:", cells[2]
	separator = " "
	for (i = 3; i <= n_columns + 1; i++) {
		if (cells[i] == "")
			continue
		printf "%s%s%s", separator, (n_columns > 2 ? "*" headings[i] ":* " : ""), cells[i]
		separator = "; "
	}
	print "\n"
}

END { print "\n# SEE ALSO\n\ngpud(8), and the other pages that it lists" }
