package track

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
)

// isOutage reports whether err is about the connection, time or the database's
// resources, and not about the statement or its arguments. It goes by the drivers'
// methods and messages, so as to link none of them.
func isOutage(err error) bool {
	if err == nil {
		return false
	}
	if state, ok := errors.AsType[interface {
		error
		SQLState() string
	}](err); ok {
		return hasPrefix(state.SQLState(), "08", "28", "3D", "40", "53", "54", "55P03", "57", "58", "XX")
	}
	if unanswered(err) {
		return true
	}
	if m := mySQLError.FindStringSubmatch(err.Error()); m != nil {
		return slices.Contains(mySQLLimits, m[1]) || !slices.Contains(mySQLBadValues, m[1]) && !hasPrefix(m[2], "0", "2", "42", "45") || hasPrefix(m[2], "08", "28")
	}
	return outageText.MatchString(err.Error())
}

// unanswered reports whether err leaves it open what the server has done.
func unanswered(err error) bool {
	if err == nil {
		return false
	}
	_, network := errors.AsType[net.Error](err)
	return network || err.Error() == "invalid connection" || slices.ContainsFunc([]error{
		context.Canceled, context.DeadlineExceeded, driver.ErrBadConn, io.EOF, io.ErrUnexpectedEOF,
	}, func(known error) bool { return errors.Is(err, known) })
}

var (
	// mySQLError has an error's number and its SQLSTATE, which for most outages is the general HY000.
	mySQLError = regexp.MustCompile(`^Error (\d+)(?: \((\w{5})\))?:`)
	// mySQLLimits are a user's, and have the SQLSTATE of bad syntax.
	mySQLLimits = []string{"1203", "1226"}
	// mySQLBadValues are a request's own fault, and have the general one.
	mySQLBadValues = []string{"1267", "1270", "1271", "1300", "1364", "1366", "1411", "1525", "3854", "3988"}

	// outageText has what go-sql-driver/mysql and pgx say of a connection, and SQLite of its resources.
	outageText = regexp.MustCompile(`^(busy buffer|conn closed|conn busy|closed pool|` +
		`database (table )?is locked|out of memory|interrupted|disk I/O error|database disk image is malformed|` +
		`database or disk is full|unable to open database file|locking protocol)`)
)

func hasPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}
