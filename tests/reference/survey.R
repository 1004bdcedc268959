# Makes tests/data/sim_survey.csv and survey.json. From the repository's root:
#   Rscript tests/reference/survey.R
suppressMessages({library(survey); library(jsonlite)})
options(survey.lonely.psu = "adjust")
set.seed(9)

n <- 500
d <- data.frame(stratum = sample(12, n, TRUE))
d$psu <- sapply(d$stratum, function(s) sample(2 + s %% 2, 1))
cluster <- 3 * d$stratum + d$psu
shared <- rnorm(40, 0, 0.5)[cluster]
d$a <- round(rnorm(n) + shared, 3)
d$b <- round(rnorm(n) + 0.5 * d$a, 3)
d$age <- sample(20:79, n, TRUE)
eta <- 0.5 * d$a - 0.3 * d$b + 0.01 * (d$age - 50) + rnorm(40, 0, 0.4)[cluster] * (1 + d$a)
d$y <- round(eta + rnorm(n), 3)
d$case <- rbinom(n, 1, plogis(eta))
d$count <- rpois(n, exp(eta))
d$time <- ceiling(10 * rexp(n, exp(eta)))
d$event <- rbinom(n, 1, 0.7)
d$entry <- floor(d$time * runif(n, 0, 0.5))
d$weight <- round(1000 * exp(0.3 * d$y + rnorm(n, 0, 0.5)))
# The subpopulation misses two units, and one stratum altogether.
d$inside <- as.integer(d$age >= 40 & !cluster %in% c(4, 8) & d$stratum != 5)
# In this coding, stratum 3 has a single unit.
d$merged <- ifelse(d$stratum == 3, 1, d$psu)
write.csv(d, "tests/data/sim_survey.csv", row.names = FALSE, quote = FALSE)

clustered <- svydesign(~psu, strata = ~stratum, weights = ~weight, nest = TRUE, data = d)
lonely <- svydesign(~merged, strata = ~stratum, weights = ~weight, nest = TRUE, data = d)
weighted <- svydesign(~1, weights = ~weight, data = d)
stratified <- svydesign(~1, strata = ~stratum, weights = ~weight, data = d)
designs <- list(
  weights = weighted,
  weights_subset = subset(weighted, inside == 1),
  strata = stratified,
  strata_subset = subset(stratified, inside == 1),
  psu = svydesign(~stratum, weights = ~weight, data = d),
  nested = clustered,
  nested_subset = subset(clustered, inside == 1),
  lonely = lonely,
  lonely_subset = subset(lonely, inside == 1)
)
tight <- glm.control(epsilon = 1e-14, maxit = 100)
figures <- function(fit) {
  terms <- c("a", "b", "age")
  list(coef = unname(coef(fit)[terms]), se = unname(sqrt(diag(vcov(fit)))[terms]))
}
results <- lapply(designs, function(design) {
  mean <- svymean(~y, design)
  list(
    df = degf(design),
    mean = c(coef(mean), SE(mean)),
    linear = figures(svyglm(y ~ a + b + age, design)),
    logistic = figures(svyglm(case ~ a + b + age, design, family = quasibinomial(), control = tight)),
    poisson = figures(svyglm(count ~ a + b + age, design, family = quasipoisson(), control = tight)),
    cox = figures(svycoxph(Surv(time, event) ~ a + b + age, design)),
    entry = figures(svycoxph(Surv(entry, time, event) ~ a + b + age, design))
  )
})
peer <- paste0("survey ", packageVersion("survey"), ", survival ", packageVersion("survival"), "; R ", getRversion())
write_json(c(list(peer = peer), results), "tests/reference/survey.json", digits = I(11), auto_unbox = TRUE, pretty = TRUE)
