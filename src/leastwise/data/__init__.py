"""From files, frames and formulas to a design matrix with named terms."""
