"""The arguments and attributes that several docstrings share, in numpydoc form.

A name with a second meaning has a second entry, such as `X (fitted)`, which a docstring asks for by
writing just that.
"""

PARAMETERS = """
X : array, sparse matrix or data frame of shape (n_rows, n_features)
    The predictors. A frame may be from pandas, polars or Arrow, and its text columns
    are factors. After a fit to a frame, columns are matched by name.
y : array-like of shape (n_rows,)
    The target.
data : data frame
    The rows to average over. After a fit to an array, give an array.
sample_weight : array-like of shape (n_rows,)
    The weight of each row in the loss. `weight_type` says what it means to a test.
weight_type : {"auto", "frequency", "precision", "sampling"}
    A weight counts repeats of its row, or divides its variance, or is the number of people
    that a sampled row stands for. The coefficients are the same for all. "auto" takes a
    table of counts for frequencies, and the trials of a proportion or the exposure of a
    rate for precisions. Otherwise it is "sampling", whose robust errors hold for
    precisions too.
offset : array-like of shape (n_rows,) or float
    A known part of each row's linear predictor, such as the logarithm of its exposure.
    If it is given as numbers to `fit`, it must be given for new rows too. An offset in
    a formula is computed from the frame, unless this replaces it. A model that was
    fitted without an offset takes none, and nor does `LDA`.
unknown_levels : {"error", "blank", "typical"}
    What to do with a level that training did not see: raise an error, predict NaN, or
    use the factor's mean effect over the training rows. The default is "typical" for a
    model from `compare`, and "error" for any other.
level : float
    The coverage of the intervals, between 0 and 1.
ax : matplotlib.axes.Axes
    The axes to draw on. By default a new figure is made.
fit_intercept : bool
    Whether the model has an intercept. The intercept is never penalised.
n_jobs : int
    The number of threads. None uses every core that the machine or its container
    allows. The answer is the same for any number.
progress : bool
    Whether to show progress on standard error during long work.
random_state : int
    The seed that shuffles the rows into folds, where `cv` is a number. For consecutive
    folds, give a splitter such as `KFold(5)`.
alpha : float
    The strength of the penalty. The larger it is, the more coefficients are 0.
l1_ratio : float
    The lasso's share of the penalty, from 0 for ridge to 1 for the lasso.
standardize : bool
    Scale each column to variance 1 before penalising, so that units do not matter. The
    coefficients are still reported in the original units.
penalty_factor : array-like or dict
    A multiplier of the penalty for each column or term, or a dict of them by name. A
    column whose multiplier is 0 is never penalised. A group penalty takes one for each
    group, in the sorted order of the labels. By default all are 1.
bounds : tuple of (lower, upper)
    Limits on the coefficients, which must contain 0. Each is None, one number, a number
    for each column or term, or a dict by name.
positive : bool
    Whether to forbid negative coefficients.
groups : array-like or dict
    A group label for each column, or a dict or series of labels by name. By default
    each term is a group, so that a factor enters whole.
orthonormalize : bool
    Penalise the root mean square of each group's centred fit in place of the length of
    its coefficients. The result then does not depend on how a factor or a curve is
    coded.
max_norm : float
    In place of `alpha`, minimise RSS subject to this bound on the penalty that alpha
    multiplies. `alpha_` is then the alpha that gives the same fit.
tol : float
    Stop when the duality gap is under `tol` times the objective of the intercept-only
    model, and no optimality condition is off by more than 100 times `tol` times alpha.
max_iter : int
    The largest number of iterations. A fit that has not converged by then warns, and
    gives the gap that it reached.
warm_start : bool
    Whether to start from the coefficients of the last fit.
selection : {"cyclic", "random"}
    Accepted as in scikit-learn. It does not change the solver or the answer.
alphas : int or array-like
    The alphas to try, or their number. A number gives values at equal ratios, from the
    smallest alpha that keeps no penalised column down to `eps` times that. Ridge keeps
    them all, so its grid starts where they are tiny.
eps : float
    The smallest alpha divided by the largest, where `alphas` is a number.
cv : int, splitter or iterable
    The number of cross-validation folds, a scikit-learn splitter, or pairs of training
    and held-out positions. A number of folds is stratified for classes. Folds are
    averaged by their weight.
scoring : str or callable
    A scikit-learn scorer, or its name. The default is the mean deviance, which for
    least squares is the mean squared error. Classifiers also take "deviance", "error"
    and "auc".
rule : {"min", "1se"}
    Choose the model with the smallest held-out loss, or the simplest model within one
    standard error of that loss.
relax : bool or array-like
    Also choose a blend of the penalised fit with the least-squares refit of its
    columns. True gives the penalised fit the shares 1, 0.75, 0.5, 0.25 and 0, and an
    array gives other shares.
family : str
    The distribution of the target. Counts take "poisson", "quasi-poisson" or
    "negative-binomial". Positive amounts take "gamma", and amounts that may be 0 take
    "tweedie". Proportions take "binomial", with the numbers of trials as the weights.
link : {"log", "logit", "probit", "cloglog"}
    The function of the mean that is linear in the columns. The binomial family takes
    "logit", which is its default, "probit" or "cloglog". Counts and amounts have "log".
power : float
    For the Tweedie family, the power of the mean to which the variance is proportional,
    from 1 to 2.
cov_type : {"classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"}
    How standard errors are estimated. Classical errors trust the model's variance.
    "HC0" to "HC3" hold for any variance, and "cluster" also allows for correlation
    within the `clusters` given to `fit`. "HAC" allows for correlation over nearby periods.
    With more than two classes, absorbed effects or instruments, "HC2" and "HC3" are not
    available.
lags : int
    With `cov_type="HAC"`, how many periods apart errors may be correlated. By default it
    grows slowly with the number of periods.
criterion : {"auto", "bic", "ebic", "aic", "cp", "adj_r2", "cv"}
    What chooses the size of the model. "auto" is BIC or, with more columns than half
    the rows, the extended BIC. "cv" repeats the search in each fold of `cv`.
size : int
    The number of terms wanted, those in `keep` included. By default `criterion` chooses
    it.
max_size : int
    The largest size allowed. With more columns than half the n rows, the default is the
    smaller of n / log(n) and half the rank. Otherwise there is no limit.
keep : list of str or int
    The names or positions of terms that every model must have. On a path, the smaller
    sizes are then NaN.
direction : {"forward", "backward", "both"}
    Whether a move adds a term, drops one, or may do either. A backward search needs
    more rows than columns. A search in both directions takes neither `size` nor
    `criterion="cv"`.
start : {"null", "full"}
    The model from which a search in both directions starts. The default is "null".
stop : {"best", "first"}
    "best" walks the whole path and takes its best model. "first" stops when no move
    helps, as a search in both directions always does.
pairs : "auto" or int
    The largest number of two-way interactions. With 0 the model is purely additive.
monotone : dict
    The numbers in which the prediction must not fall (1) or must not rise (-1), by name or
    position, as in {"age": 1}. It holds for every row, whatever its other columns.
tol (additive) : float
    Stop when the residual of the penalised equations is under `tol`, as a share of the
    variation in the target.
n_components : int
    The number of components. By default it is chosen by cross-validation.
weights : str
    The name of a column of row weights. It is not used as a predictor.
clusters : str or list of str
    The column, or the columns, within whose labels the errors may be correlated. Naming
    them gives an unpenalised model cluster-robust standard errors. If its `cov_type` is
    "HAC", they are instead the period, or the unit and the period.
cv_groups : str
    The name of a column of labels. Rows with the same label are held out together.
missing : str
    "drop" leaves out the rows that have a gap, and "impute" fills gaps with the median
    or the commonest level. "keep" makes a gap in text a level of its own, and gives a
    gap in numbers the median and an indicator column. If this argument is left out, rows
    are dropped, but it is an error to lose over half of them. Passing "drop" always
    drops them.
use : sequence of str
    Columns to keep as ordinary predictors, whatever they look like.
positive_class : str or number
    Of two classes, the one whose log-odds are modelled. The default is the later in
    sorted order. Tables, effects and thresholds follow it, while `classes_` stays sorted.
formula : str
    The model, such as "y ~ . - id + log(x) + a:b". A dot stands for every column that
    has no other job.
estimator : estimator
    The leastwise estimator to copy and fit. The default is `LinearRegression()`, or `Cox()`
    for a response of Surv().
values : array-like
    The numbers to threshold.
threshold : float or array-like
    The size, 0 or more, up to which a value becomes 0.
offset (column) : str
    A column or an expression, such as "log(exposure)", that is added to the linear
    predictor.
level (unused) : float
    It has no effect here, because this model has no intervals.
y (optional) : array-like of shape (n_rows,)
    Their target. After a formula fit it may be left out.
standardize (components) : bool
    Whether to scale each column to variance 1 first. The coefficients are still
    reported in the original units.
smaller : estimator
    A model of the same class that is nested in this one, and was fitted to the same rows.
X (fitted) : array, sparse matrix or data frame
    The rows that were fitted; others are refused. After a formula fit, give the whole
    frame.
sequential : bool
    Whether to test each term after the terms before it. By default it is tested after
    all the terms that do not contain it.
groups (optional) : array-like or dict
    A group label for each column, or a dict or series of labels by name. With this or
    `orthonormalize`, the penalty is the group lasso's: alpha times the sum, over
    groups, of the length of the coefficients times the root of their number.
    It takes no `l1_ratio`, `bounds` or `positive`.
random_state (unused) : int
    Accepted as in scikit-learn. It does not change the answer.
i : int
    The position of the model. A negative position counts from the end.
"""

ATTRIBUTES = """
coef_ : ndarray
    The coefficients, in the original units of the columns. A regression has one for
    each column. A classifier has one row of them for two classes, and otherwise a row
    for each class.
intercept_ : float or ndarray
    The intercept. A classifier has one for each row of `coef_`.
coef_names_ : list of str
    The name of each column that has a coefficient, such as "site[T.north]".
n_features_in_ : int
    The number of input columns.
feature_names_in_ : ndarray of str
    The names of the input columns. It exists only after a fit to a frame.
classes_ : ndarray
    The class labels, in the order of the columns of `predict_proba`.
selected_ : list of str
    The terms that have a coefficient other than 0.
alpha_ : float
    The strength of the penalty in the fitted model.
dual_gap_ : float
    A proved bound on how far the objective is above its minimum.
n_iter_ : int
    The number of iterations that the solver took.
alphas_ : ndarray
    The alphas that were tried, from the largest to the smallest.
alpha_min_ : float
    The alpha with the smallest held-out loss.
alpha_1se_ : float
    The largest alpha whose held-out loss is within one standard error of the smallest.
l1_ratio_ : float
    The lasso's share of the penalty in the fitted model.
blend_ : float
    The penalised fit's share of the chosen blend, which is 1 unless `relax` is set. A
    blend under 1 does not solve an optimisation problem, so its `dual_gap_` is NaN.
cv_results_ : pandas.DataFrame
    A row for each candidate model, with its held-out `mean_loss` and the `std_error` of
    that. It exists only if the model was tuned by cross-validation.
mse_path_ : ndarray
    The held-out mean squared error, or the loss by `scoring`, with a row for each alpha
    and a column for each fold.
path_ : ModelPath
    The model at each of the alphas, fitted to all rows.
criterion_ : str
    The criterion that chose the size.
moves_ : pandas.DataFrame
    A row for the start and for each move, with the size, the loss and the criterion
    after it.
rank_ : int
    The number of independent parameters, the intercept included.
separated_ : bool
    Whether some rows can be fitted perfectly, so that the likelihood has no maximum.
concordance_ : float
    Harrell's C on the rows that were fitted. Of the pairs of an event and a row that outlived
    it, this is the share in which the event has the higher hazard.
intercept_ (hazard) : float
    What gives the average training row a score of 0. The likelihood has no intercept.
n_events_ : int
    The number of rows that had their event.
n_components_ : int
    The number of components in use. It is 0 if tuning finds that none helps.
dispersion_ : float
    For the negative binomial family only, the d in variance = mean + d * mean². It is
    estimated once, before the penalised fits, and then held fixed.
theta_ : float
    For the negative binomial family only, the reciprocal of `dispersion_`.
path_ (components) : ModelPath
    Model k has k components.
coef_ (basis) : ndarray
    The coefficients of the basis. That of "clip(x, 2, 5)" is the slope of x between 2
    and 5. In a product, each part is centred at its training mean.
selected_ (basis) : list of str
    The terms in use, and the pairs, which are written "a:b".
df_ (basis) : float
    The effective degrees of freedom, with the intercept.
equation_residual_ : float
    How far the coefficients are from solving their penalised equations, as a share of the
    variation in the target.
path_ (stepwise) : ModelPath
    Model k has k terms or, for a search in both directions, is the model after k moves.
df_ : float
    The effective degrees of freedom. After conjugate gradients it is an estimate, whose
    standard error is under the root of twice its value.
"""
