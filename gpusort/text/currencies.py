"""The ways to write a currency beside an amount, beyond the symbols in `number_patterns.py`."""

# ruff: noqa: RUF001 (letters of other scripts are meant)

from gpusort.text.cells import any_of

# ISO 4217's codes, with some that old files have and the best known crypto currencies.
_CODES = """
    AED AFN ANG AOA ARS AUD AWG AZN BBD BDT BGN BHD BIF BMD BND BRL BTC BTN BWP BYN BZD CAD CDF CHF
    CLP CNH CNY COP CRC CVE CZK DEM DJF DKK DOP DZD EGP ERN ETB ETH EUR FJD FKP GBP GHS GIP GMD GNF
    GTQ GYD HKD HNL HRK HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW KRW KWD KYD
    KZT LAK LBP LKR LRD LSL LYD MDL MGA MKD MMK MNT MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR
    NTD NZD OMR PAB PGK PHP PKR PLN PYG QAR RMB RON RSD RUB RWF SAR SBD SCR SDG SEK SGD SHP SLE SRD
    SSP SYP SZL THB TJS TMT TND TRY TTD TWD TZS UAH UGX USD USDT UYU UZS VES VND VUV WST XAF XCD XCG
    XOF XPF YER ZAR ZMW ZWG
"""
_ABBREVIATIONS = """
    zł Zł zl Kč kr Kr Dkr Nkr Skr Ft lei Lei лв руб р грн тг дин din kn Rs Rp SFr Ksh KSh Tk Dhs
    FCFA CFA S/ Gs Php USh TSh Lek Kc ден сом EURO Eur euro euros Euro Euros dollar dollars
    元 円 원 บาท đ VNĐ ر.س د.إ ج.م
"""
# These are also words, or begin labels: TOP 10, RM 101, R2.
_DOUBTFUL_CODES = "ALL AMD BAM BOB BSD CUP DH DM GEL KD MAD MOP NIS PEN R RM SOS SR STN SVC TL TOP"
_DOUBTFUL_ABBREVIATIONS = "Bs Fr fr"
# Nobody takes USD100 for a label, as one would CAD100.
_BEST_KNOWN = "CHF CNY EUR GBP INR JPY USD Rp Rs kr"
# These are better known as names, as in PHP 8 and COP 28, than as prices so low.
_NAMES_TOO = "BTN COP CRC CVE PHP SDG SLE"
_DOLLARS = "A AR AU BZ C CA CAD Can CL CO COL EC HK J Mex MOP MX N NT NZ R RD S SG TT U US Z"
_SYMBOLS = ["$US", "$CA", "$U", "CN¥", "JP¥", "E£", "GH₵", *"฿֏؋৳៛﷼＄￡￥￦"]
_SYMBOLS += ["AU $", "CA $", "NZ $", "US $", "$ CA", "$ CAD", "$ US", "$ USD"]
_SYMBOLS += [chr(point) for point in range(ord("₠"), ord("₿") + 1) if chr(point) != "€"]

_SURE = [
    *_CODES.split(),
    *(code.lower() for code in _BEST_KNOWN.split() if code.isupper()),
    *_ABBREVIATIONS.split(),
    *(f"{word}." for word in _ABBREVIATIONS.split()),
    *(f"{word}." for word in _DOUBTFUL_ABBREVIATIONS.split()),
    *(f"{country}$" for country in _DOLLARS.split()),
    *_SYMBOLS,
]

# Letter case counts here: Ft is the forint, and ft a length; rs123 is a gene variant.
SURE_CURRENCY = f"(?-i:{any_of(_SURE)})"
CURRENCY_OR_NAME = f"(?-i:{any_of(_NAMES_TOO.split())})"
BEST_KNOWN_CURRENCY = f"(?-i:{any_of(_BEST_KNOWN.split())})"
CURRENCY = f"(?-i:{any_of([*_SURE, *_DOUBTFUL_CODES.split(), *_DOUBTFUL_ABBREVIATIONS.split()])})"
