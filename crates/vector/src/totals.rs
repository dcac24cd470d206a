//! A round's result, in the clients' own units.

/// What a round's words add up to.
#[derive(Clone, Debug, PartialEq)]
pub struct Totals {
    /// The participants' total weight.
    pub weight: u64,
    /// The weighted mean of each element.
    pub mean: Vec<f64>,
    /// The sum of each element, if the values are whole numbers.
    pub sum: Option<Vec<u64>>,
    /// The standard deviation of the noise in each element of the mean, if there is any.
    pub noise_stddev: Option<f64>,
    /// The same for the total weight, if vectors have weights too.
    pub weight_stddev: Option<f64>,
}
