CREATE TABLE products (id int PRIMARY KEY, category int NOT NULL, name text NOT NULL, price int NOT NULL);
CREATE TABLE sales (product int NOT NULL, customer int NOT NULL, quantity int NOT NULL);

INSERT INTO products
SELECT id, id % 125, 'product ' || id, 100 + id * 37 % 9900 FROM generate_series(0, 49999) AS id;

-- Each product has 8 sales, and each customer about 40.
INSERT INTO sales
SELECT n % 50000, n * 7 % 9973, 1 + n % 7 FROM generate_series(0, 399999) AS n;

CREATE INDEX ON products (category);
CREATE INDEX ON sales (product);
CREATE INDEX ON sales (customer);
