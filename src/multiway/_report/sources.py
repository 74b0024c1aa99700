"""The works that the methods may cite, under the names that a text calls them by."""

SOURCES = {
    "Barachant et al. 2012": "Barachant A, Bonnet S, Congedo M, Jutten C (2012). Multiclass "
    "brain-computer interface classification by Riemannian geometry. IEEE Transactions on "
    "Biomedical Engineering 59(4), 920-928.",
    "Barnes et al. 1989": "Barnes RJ, Dhanoa MS, Lister SJ (1989). Standard normal variate "
    "transformation and de-trending of near-infrared diffuse reflectance spectra. Applied "
    "Spectroscopy 43(5), 772-777.",
    "Cox 1972": "Cox DR (1972). Regression models and life-tables. Journal of the Royal "
    "Statistical Society B 34(2), 187-220.",
    "Gramfort et al. 2013": "Gramfort A, et al. (2013). MEG and EEG data analysis with MNE-Python. "
    "Frontiers in Neuroscience 7, 267.",
    "Harrell et al. 1982": "Harrell FE, Califf RM, Pryor DB, Lee KL, Rosati RA (1982). Evaluating "
    "the yield of medical tests. JAMA 247(18), 2543-2546.",
    "Haufe et al. 2014": "Haufe S, et al. (2014). On the interpretation of weight vectors of "
    "linear models in multivariate neuroimaging. NeuroImage 87, 96-110.",
    "He and Wu 2020": "He H, Wu D (2020). Transfer learning for brain-computer interfaces: a "
    "Euclidean space data alignment approach. IEEE Transactions on Biomedical Engineering 67(2), "
    "399-410.",
    "Li et al. 2018": "Li X, Xu D, Zhou H, Li L (2018). Tucker tensor regression and neuroimaging "
    "analysis. Statistics in Biosciences 10(3), 520-545.",
    "Maris and Oostenveld 2007": "Maris E, Oostenveld R (2007). Nonparametric statistical testing "
    "of EEG- and MEG-data. Journal of Neuroscience Methods 164(1), 177-190.",
    "McCullagh 1980": "McCullagh P (1980). Regression models for ordinal data. Journal of the "
    "Royal Statistical Society B 42(2), 109-142.",
    "Nadeau and Bengio 2003": "Nadeau C, Bengio Y (2003). Inference for the generalization error. "
    "Machine Learning 52(3), 239-281.",
    "Ojala and Garriga 2010": "Ojala M, Garriga GC (2010). Permutation tests for studying "
    "classifier performance. Journal of Machine Learning Research 11, 1833-1863.",
    "Pedregosa et al. 2011": "Pedregosa F, et al. (2011). Scikit-learn: machine learning in "
    "Python. Journal of Machine Learning Research 12, 2825-2830.",
    "Savitzky and Golay 1964": "Savitzky A, Golay MJE (1964). Smoothing and differentiation of "
    "data by simplified least squares procedures. Analytical Chemistry 36(8), 1627-1639.",
    "Westfall and Young 1993": "Westfall PH, Young SS (1993). Resampling-based multiple testing: "
    "examples and methods for p-value adjustment. Wiley.",
    "Wimalawarne et al. 2016": "Wimalawarne K, Tomioka R, Sugiyama M (2016). Theoretical and "
    "experimental analyses of tensor-based regression and classification. Neural Computation "
    "28(4), 686-715.",
    "Zhou et al. 2013": "Zhou H, Li L, Zhu H (2013). Tensor regression with applications in "
    "neuroimaging data analysis. Journal of the American Statistical Association 108(502), "
    "540-552.",
}
