package timetext

import (
	"errors"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"pgregory.net/rapid"
)

func newParser(t interface{ Fatal(...any) }, format string) *Parser {
	p, err := New(format)
	if err != nil {
		t.Fatal(err)
	}
	p.Date = func() time.Time { return time.Date(2020, 9, 13, 0, 0, 0, 0, time.UTC) }
	return p
}

// parse takes a date and a time in two cells as "date|time".
func parse(p *Parser, text string) (string, error) {
	date, clock, two := strings.Cut(text, "|")
	if !two {
		date, clock = "", text
	}
	at, err := p.Parse([]byte(date), []byte(clock))
	return time.Unix(0, at).UTC().Format(time.RFC3339Nano), err
}

func TestFormsOfOneTime(t *testing.T) {
	for format, texts := range map[string][]string{
		"": {
			"1600000000.5", "1600000000,5", "1600000000500", "1600000000500.0", "1600000000500000", "1600000000500000000", "1.6000000005e+15",
			"1600000000.50000000000001", "2020-09-13T12:26:40.5Z", "2020-09-13 12:26:40,500", "2020-09-13T14:26:40.5+02:00",
			"2020-09-13 07:26:40.5-05", "2020-09-13 17:56:40.5 +0530", "2020/9/13 12:26:40.5 UTC", "2020.09.13D12:26:40.500000000",
			"20200913 122640500", "20200913T122640.5Z", "20200913-12:26:40.500", "20200913122640500", "20200913122640.5",
			"13.09.2020 15:26:40.500 GMT+0300", "9/13/2020 12:26:40.5 PM", "13-Sep-20 12:26:40:500", "September 13, 2020, 12:26:40.5\u202fpm",
			"12:26:40.5", "122640500", "2020-09-13|12:26:40.5", "20200913|122640.5", "9/13/2020 0:00|12:26:40.5", "2001-01-01|1600000000500",
		},
		"s":                       {"1600000000.5", "44800.5", "2020-09-13|44800.5"},
		"ms":                      {"1600000000500", "20200913|44800500"},
		"dmy":                     {"13/09/20 12:26:40.5", "13092020 122640500", "130920|122640.5", "20200913 122640500"},
		"mdy":                     {"9/13/20 12:26:40.5"},
		"ymd":                     {"20-09-13 12:26:40.5"},
		"%d%m%y %H%M%S%f":         {"130920 1226405", "130920|122640500"},
		"%F %T.%f%z":              {"2020-09-13 13:26:40.5+0100"},
		"%b %d %Y %I.%M.%S.%f %p": {"Sep 13 2020 12.26.40.5 PM"},
		"%Hh%Mm%S.%f":             {"12h26m40.5", "2020-09-13|12h26m40.5"},
	} {
		for _, text := range texts {
			if got, err := parse(newParser(t, format), text); err != nil || got != "2020-09-13T12:26:40.5Z" {
				t.Errorf("%q as %q: %s, %v", text, format, got, err)
			}
		}
	}
}

func TestTimesThatAreNotGuessed(t *testing.T) {
	for text, ambiguous := range map[string]bool{
		"01/02/2020": true, "13/01/20": true, "200913 1226": true, "1.6E+12": true,
		"34200": false, "44087.5": false, "16000000005": false, "1e99": false, "-1600000000": false, "2020-09-13|34200": false,
		"2020-09-13|20200913": false, "2020-09-31": false, "2020-13-01": false, "0000-01-01": false, "2020-09-13 24:00": false,
		"2020-09-13 13:00 PM": false, "2020-09-13 12:00 EST": false, "2020-09-13 12:00:00:5": false, "2020-09-13 1:00|12:00": false, "": false,
	} {
		if got, err := parse(newParser(t, ""), text); err == nil || errors.Is(err, ErrAmbiguous) != ambiguous {
			t.Errorf("%q: %s, %v", text, got, err)
		}
	}
	for _, format := range []string{"seconds", "%", "%Q", "%m/%d", "%I:%M"} {
		if _, err := New(format); err == nil {
			t.Errorf("the format %q is accepted", format)
		}
	}
}

func TestTheClocksChange(t *testing.T) {
	p := newParser(t, "")
	p.Zone, _ = time.LoadLocation("Europe/London")
	for _, c := range [][2]string{
		{"2020-03-29 00:59", "00:59"}, {"2020-03-29 01:30", ""}, {"2020-03-29 02:00", "01:00"},
		{"2020-10-25 01:40", "00:40"}, {"2020-10-25 01:39:59", "00:39"}, {"2020-10-25 01:20", "01:20"}, {"2020-10-25 01:50", "01:50"}, {"2020-10-25 02:00", "02:00"},
	} {
		if got, err := parse(p, c[0]); (err != nil) != (c[1] == "") || err == nil && got[11:16] != c[1] {
			t.Errorf("%s: %s, %v; want %q", c[0], got, err, c[1])
		}
	}
}

func TestWhatGoWritesIsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		at := time.Unix(0, rapid.Int64Range(leastGuessed, mostGuessed-48*3600*second).Draw(t, "time"))
		p := newParser(t, "mdy")
		p.Zone = time.FixedZone("", 900*rapid.IntRange(-48, 56).Draw(t, "zone"))
		for _, layout := range []string{time.RFC3339Nano, "2006-01-02 15:04:05.999999999", "1/2/2006 3:04:05.999999999 PM", "2 Jan 2006|150405.000000000"} {
			text := at.In(p.Zone).Format(layout)
			if got, err := parse(p, text); err != nil || got != at.UTC().Format(time.RFC3339Nano) {
				t.Fatalf("%q: %s, %v", text, got, err)
			}
		}
	})
}
