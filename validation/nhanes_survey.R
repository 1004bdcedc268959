# Makes nhanes_survey.json: R's design-based fits to NHANES 2011-12.
# Save the frame that `joined` in test_survey.py returns, outside the repository, then:
#   Rscript validation/nhanes_survey.R THAT_FILE.csv
suppressMessages({library(survey); library(jsonlite)})
d <- read.csv(commandArgs(TRUE)[1])
whole <- svydesign(~SDMVPSU, strata = ~SDMVSTRA, weights = ~WTMEC2YR, nest = TRUE, data = d)
adults <- subset(whole, RIDAGEYR >= 20 & WTMEC2YR > 0 & months > 0 & !is.na(LBXBPB + LBXBCD + LBXBSE))
figures <- function(fit) {
  list(coef = unname(tail(coef(fit), 4)), se = unname(tail(sqrt(diag(vcov(fit))), 4)))
}
terms <- ~ log(LBXBPB) + log(LBXBCD) + RIDAGEYR + RIAGENDR
write_json(list(
  peer = paste("survey", packageVersion("survey")),
  linear = figures(svyglm(update(terms, LBXBSE ~ .), adults)),
  logistic = figures(svyglm(update(terms, died ~ .), adults, family = quasibinomial(),
                            control = glm.control(epsilon = 1e-14))),
  cox = figures(svycoxph(update(terms, Surv(months, died) ~ .), adults))
), "validation/nhanes_survey.json", digits = I(11), auto_unbox = TRUE, pretty = TRUE)
