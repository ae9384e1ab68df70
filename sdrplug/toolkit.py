"""What plugins are built from, beside the top-level names. docs/toolkit.md describes each name."""

from sdrplug.capabilities import (
    Assumptions,
    CoordinateTests,
    DensityCandidates,
    EnsembleMember,
    FixedTerms,
    Likelihood,
    MarginalLikelihood,
    RankTests,
    SignalTest,
)
from sdrplug.data.fingerprints import compute_fingerprints
from sdrplug.data.response import read_numbers, read_response, read_targets
from sdrplug.data.rows import Rows, Step, Totals
from sdrplug.data.scales import compute_column_moments, compute_reciprocals
from sdrplug.data.schema import Schema
from sdrplug.data.spectra import is_spectral
from sdrplug.data.splitter import draw_permutation, draw_resample, draw_rows, make_folds, split_data
from sdrplug.method import Setting, fit_candidates
from sdrplug.options import (
    Size,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    listed,
    option_names,
    unknown,
)
from sdrplug.posterior.average import AveragedFit
from sdrplug.posterior.student import compute_log_decay, compute_log_peak
from sdrplug.prediction.link_fit import LinkFit
from sdrplug.prediction.radial_basis import RadialBasis, combine_features
from sdrplug.prediction.ridge import RidgePath
from sdrplug.prediction.smoother import ScoreTable, fit_curve
from sdrplug.record import Record, lazy
from sdrplug.reduction.linear_fit import normalize_directions
from sdrplug.reduction.method import MIN_ROWS_PER_DIRECTION, DirectionFit, ReductionMethod
from sdrplug.reduction.moments import Moments, sum_pooled_moments
from sdrplug.reduction.whitening import Scan, Whitening, compute_mean_and_covariance, project_rows
from sdrplug.registry import find_method_class
from sdrplug.runtime.arrays import Array, Index, compute_peak_signs, compute_weighted_quantile, view_read_only
from sdrplug.runtime.linear_algebra import compute_gram_root
from sdrplug.runtime.memory import require_memory
from sdrplug.runtime.principal_axes import compute_principal_axes
from sdrplug.runtime.progress import track_progress
from sdrplug.runtime.threads import raise_if_cancelled, serial_blas, thread_map
from sdrplug.runtime.vector_math import apply_exp, apply_log1p, normalize_log_weights
from sdrplug.spectral.fits import CandidateFit, SpectralFit
from sdrplug.spectral.method import MIN_RELATIVE_EIGENVALUE, SpectralMethod, Spectrum, compute_eigenpairs
from sdrplug.spectral.score_test import (
    compute_chi_square_tail,
    compute_score_p_value,
    has_complex_design,
    multiply_columns,
    sum_unit_scores,
)
from sdrplug.spectral.selector import EvidenceTable, SpectralSelector
from sdrplug.spectral.shrinkage import shrink_sample
from sdrplug.spectral.slice_basis import SliceBasis
from sdrplug.spectral.slicing import MAX_SLICES, cut_values, slice_response
from sdrplug.table import Table

__all__ = [
    "MAX_SLICES",
    "MIN_RELATIVE_EIGENVALUE",
    "MIN_ROWS_PER_DIRECTION",
    "Array",
    "Assumptions",
    "AveragedFit",
    "CandidateFit",
    "CoordinateTests",
    "DensityCandidates",
    "DirectionFit",
    "EnsembleMember",
    "EvidenceTable",
    "FixedTerms",
    "Index",
    "Likelihood",
    "LinkFit",
    "MarginalLikelihood",
    "Moments",
    "RadialBasis",
    "RankTests",
    "Record",
    "ReductionMethod",
    "RidgePath",
    "Rows",
    "Scan",
    "Schema",
    "ScoreTable",
    "Setting",
    "SignalTest",
    "Size",
    "SliceBasis",
    "SpectralFit",
    "SpectralMethod",
    "SpectralSelector",
    "Spectrum",
    "Step",
    "Table",
    "Totals",
    "Whitening",
    "apply_exp",
    "apply_log1p",
    "check_choice",
    "check_flag",
    "check_integer",
    "check_number",
    "combine_features",
    "compute_chi_square_tail",
    "compute_column_moments",
    "compute_eigenpairs",
    "compute_fingerprints",
    "compute_gram_root",
    "compute_log_decay",
    "compute_log_peak",
    "compute_mean_and_covariance",
    "compute_peak_signs",
    "compute_principal_axes",
    "compute_reciprocals",
    "compute_score_p_value",
    "compute_weighted_quantile",
    "cut_values",
    "draw_permutation",
    "draw_resample",
    "draw_rows",
    "find_method_class",
    "fit_candidates",
    "fit_curve",
    "has_complex_design",
    "is_spectral",
    "lazy",
    "listed",
    "make_folds",
    "multiply_columns",
    "normalize_directions",
    "normalize_log_weights",
    "option_names",
    "project_rows",
    "raise_if_cancelled",
    "read_numbers",
    "read_response",
    "read_targets",
    "require_memory",
    "serial_blas",
    "shrink_sample",
    "slice_response",
    "split_data",
    "sum_pooled_moments",
    "sum_unit_scores",
    "thread_map",
    "track_progress",
    "unknown",
    "view_read_only",
]
