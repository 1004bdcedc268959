# Writes the R files that test_formats.py reads. Run it in this folder.
people <- data.frame(
  id = 1:4,
  lead = c(0, 1.25, NA, -3.5),
  site = c("north", "south", NA, "None"),
  day = as.Date(c("2020-03-04", "2020-03-05", NA, "1959-12-31")),
  dose = factor(c("high", "low", NA, "low"), levels = c("low", "high")),
  seen = as.POSIXct("2020-03-04 23:30", tz = "America/Chicago")
)
people$sex <- structure(
  c(1, 2, 2, 1),
  labels = c(male = 1, female = 2), class = c("haven_labelled", "vctrs_vctr", "double")
)
class(people) <- c("tbl_df", "tbl", "data.frame")
other <- data.frame(x = 1)
saveRDS(people, "table.rds")
save(people, other, file = "two.rda")
