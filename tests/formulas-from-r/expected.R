# Rscript expected.R [seed] [count], in this folder: simulate data.csv, draw right sides from a
# grammar, and store in expected.csv what lm makes of each: its RSS and its first fitted values.
library(splines)
arguments <- as.integer(c(commandArgs(TRUE), NA, NA))
set.seed(if (is.na(arguments[1])) 1 else arguments[1])
count <- if (is.na(arguments[2])) 400 else arguments[2]

n <- 200
d <- data.frame(
  x = round(runif(n, 1, 10), 3), z = round(rnorm(n), 3), u = round(rexp(n), 3) + 0.01,
  g = sample(c("a", "b", "c"), n, TRUE), h = sample(c("p", "q"), n, TRUE),
  k = sample(0:2, n, TRUE), f = runif(n) > 0.5, e = runif(n) > 0.3
)
d$y <- round(sin(d$x) + d$z * d$x / 3 + 2 * (d$g == "b") + d$k + d$f * d$x / 2 + rnorm(n), 3)
write.csv(d, "data.csv", row.names = FALSE, quote = FALSE)

pick <- function(...) sample(c(...), 1)
column <- function() pick("x", "z", "u")
arithmetic <- function(depth = 2) {
  if (depth == 0) return(pick("x", "z", "u", "k", "f", "2"))
  switch(pick(1:6),
    paste(arithmetic(depth - 1), pick("+", "-", "*"), arithmetic(depth - 1)),
    paste(arithmetic(depth - 1), "/", pick("x", "u")),
    paste0(pick("", "-"), column(), pick("^2", "^3", " ** 2")),
    paste0("(", arithmetic(depth - 1), ")^2"),
    paste0(pick("x", "u"), "^", pick("-1", "0.5", "2^0.5")),
    column()
  )
}
condition <- function(depth = 2) {
  if (depth == 0) return(pick("f", "e", "k == 1", "x > 5", "z <= 0", "g != 'a'", "k", "x - 4 < u"))
  switch(pick(1:4),
    paste(condition(depth - 1), pick("&", "|"), condition(depth - 1)),
    paste0("!", condition(depth - 1)),
    paste0("(", condition(depth - 1), ")"),
    condition(0)
  )
}
number <- function() {
  switch(pick(1:4), column(), column(),
    paste0("I(", column(), " + ", arithmetic(), ")"),
    pick("log(x)", "sqrt(u)", "exp(z)", "abs(z)", "log1p(u)", "scale(x)", "scale(u, center=FALSE)",
      "scale(x, scale=FALSE)", "I((x > 5) * z)", "log(x, 2)", "k")
  )
}
curve <- function() {
  pick("poly(x, 2)", "poly(z, degree=3)", "poly(u, 2, raw=TRUE)", "ns(x, 3)", "ns(u, df=2)",
    "ns(z, df=1)", "ns(x, knots=c(7, 3))", "bs(x, 4)", "bs(z)", "bs(u, df=3, degree=2)",
    "bs(x, knots=c(5, 3))", "bs(x, degree=1, knots=4)", "bs(x, df=4, intercept=TRUE)",
    "ns(x, 2, Boundary.knots=c(2, 9))", "ns(log(x), 2)")
}
category <- function() {
  switch(pick(1:4), pick("g", "h"), pick("g", "h", "f", "e"), paste0("I(", condition(), ")"),
    pick("factor(k)", "as.factor(k)", "factor(f)", "factor(k, levels=c(2, 0, 1))", "cut(x, 3)",
      "relevel(factor(g), ref='b')", "relevel(factor(k), ref=2)", "C(factor(k), contr.sum)",
      "cut(z, c(-Inf, 0, 1, Inf))", "cut(k, c(0, 1, 3), right=FALSE)", "cut(x, 3, labels=FALSE)",
      "factor(x > 5)", "factor(k, labels=c('a', 'a', 'b'))", "C(factor(g), contr.sum, 1)")
  )
}
variable <- function() switch(pick(1:5), number(), number(), category(), category(), curve())
term <- function(depth = 2) {
  if (depth == 0) return(variable())
  switch(pick(1:12), variable(), variable(), variable(),
    paste0(variable(), ":", variable()),
    paste0(term(depth - 1), ":", variable()),
    paste(term(depth - 1), "*", variable()),
    paste(category(), "*", variable()),
    paste(variable(), "/", term(depth - 1)),
    paste0("(", term(depth - 1), pick(" + ", " + ", " - "), variable(), ")"),
    paste0("(", variable(), " + ", variable(), " + ", variable(), ")^2"),
    paste0("(", variable(), " + ", variable(), ")", pick(":", " * ", " / "), variable()),
    pick(paste(variable(), "%in%", category()), "offset(log(x))", "(x - 1)", "g * x - g", ". - k")
  )
}
right_side <- function() {
  terms <- paste(replicate(pick(1, 1, 2, 2, 3), term()), collapse = " + ")
  sprintf(pick(rep("%s", 9), "%s - 1", "0 + %s", "-1 + %s", "%s + 0", "%s - 1 + 1"), terms)
}

is_well_posed <- function(fit) {
  X <- model.matrix(fit)[, !is.na(coef(fit)), drop = FALSE]
  nobs(fit) == n && fit$rank %in% 1:60 && min(colSums(X^2)) > 1e-12 &&
    kappa(scale(X, center = FALSE), exact = TRUE) < 1e6
}

rows <- list()
while (length(rows) < count) {
  right <- right_side()
  fit <- tryCatch(lm(as.formula(paste("y ~", right)), d), condition = function(e) NULL)
  if (!is.null(fit) && is_well_posed(fit)) {
    rows[[right]] <- signif(c(rss = deviance(fit), fitted = unname(fitted(fit)[1:5])), 10)
  }
}
write.csv(data.frame(right = names(rows), do.call(rbind, rows)), "expected.csv", row.names = FALSE)
