package broker

import (
	"errors"
	"fmt"
)

// Severity ranks a Finding.
type Severity string

// The severities.
const (
	Error   Severity = "error"   // a group would not run, or could not keep its promises
	Warning Severity = "warning" // it would run, but perhaps not as meant
	Note    Severity = "note"    // something that starting Weir would create or change
)

// Finding is one result of comparing a plan with the server.
type Finding struct {
	Group    string // empty for what concerns the whole fleet
	Severity Severity
	Text     string
	Remedy   string // empty for a Note
}

func (f Finding) String() string {
	text := f.Text
	if f.Group != "" {
		text = "groups." + f.Group + ": " + text
	}
	if f.Remedy != "" {
		text += "; " + f.Remedy
	}
	return string(f.Severity) + ": " + text
}

// report collects the findings of one group, or of the fleet.
type report struct {
	group    string
	findings []Finding
}

func (r *report) add(severity Severity, remedy, format string, args ...any) {
	r.findings = append(r.findings, Finding{r.group, severity, fmt.Sprintf(format, args...), remedy})
}

func (r *report) conflicts(conflicts ...*Conflict) {
	for _, c := range conflicts {
		r.add(Error, c.Remedy, "%s: %s", c.Field, c.Problem)
	}
}

func (r *report) failed(err error) {
	if c, ok := errors.AsType[*Conflict](err); ok {
		r.conflicts(c)
	} else {
		r.add(Error, "mend that, and check again", "%v", err)
	}
}

// differences reports settings that Weir will change, or that it must leave.
func (r *report) differences(what string, differences []difference, applied bool, remedy string) {
	for _, d := range differences {
		if applied {
			r.add(Note, "", "%s: %s will change from %s to %s", d.field, what, d.have, d.want)
		} else {
			r.add(Warning, remedy, "%s: %s has %s, not %s, and Weir will leave it so", d.field, what, d.have, d.want)
		}
	}
}
