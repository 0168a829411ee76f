package postgres

import (
	_ "embed"

	"github.com/seawall/seawall/example/drill/internal/origin"
)

// schema makes and fills the shop's tables, with origin.Products products.
//
//go:embed schema.sql
var schema string

// bestSellers looks up a category's 400 products, and sums the 8 sales of each, all by index.
const bestSellers = `
	SELECT string_agg(name, ', ') FROM (
		SELECT p.name FROM products p,
			LATERAL (SELECT sum(quantity) AS sold FROM sales WHERE product = p.id) AS s
		WHERE p.category = $1::int % 125
		ORDER BY s.sold * p.price DESC LIMIT 5
	) AS best`

// Each statement takes an id, and returns one row: whether it found that id, and the page's text.
var statements = [...]string{
	origin.Product:  `SELECT EXISTS (SELECT FROM products WHERE id = $1::int), (` + bestSellers + `)`,
	origin.Category: `SELECT true, (` + bestSellers + `)`,
	origin.Sale: `
		SELECT true, string_agg(category::text, ', ') FROM (
			SELECT p.category FROM products p JOIN sales s ON s.product = p.id
			WHERE p.id >= $1::int
			GROUP BY p.category ORDER BY sum(s.quantity * p.price) DESC LIMIT 5
		) AS best`,
	origin.Account: `
		SELECT true, coalesce(string_agg(p.name, ', '), '')
		FROM sales s JOIN products p ON p.id = s.product WHERE s.customer = $1::int`,
	origin.Order: `INSERT INTO sales VALUES ($1::int, $1::int % 9973, 1) RETURNING true, 'thank you'`,
}
