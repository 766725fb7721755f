import json
import random
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agonlib.graders.math import grader as math_grader
from agonlib.graders.math.grader import grade, unreadable
from agonlib.graders.workers import Pool
from agonlib.responses import final_box, parse, without_boxes
from agonlib.task import Problem

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public data folder ../shared/data is absent")
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)

# gold: (right answers, wrong answers), each joined by " ¦ "
PLAIN = {
    "7": (
        r"7.0 ¦ 07 ¦ +7 ¦ $7$ ¦ \(7\) ¦ **7** ¦ \boxed{7} ¦ \text{7} ¦ \$7.00 ¦ x = 7 ¦ 7. ¦ seven ¦ 7 apples ¦ 7cm"
        r" ¦ 7 m ¦ 7\,\mathrm{m}^2 ¦ 7^\circ ¦ 7th ¦ \frac{14}{2} ¦ The answer is 7. ¦ Answer: 7 ¦ ７"
        r" ¦ She earns $7 a day. ¦ The cost of 3 pens is \boxed{7} dollars ¦ 7 km/h",
        r"-7 ¦ 7.001 ¦ 6.9999999999999 ¦ 3+4 ¦ 7 \cdot 1 ¦ \sqrt{49} ¦ 3 4 ¦ 7x ¦ 7i ¦ 7 pi ¦ 7\pi ¦ 7% ¦ 7 million"
        r" ¦ 7 \text{ or more} ¦ at least 7 ¦ more than 7 ¦ not 7 ¦ It isn't 7 ¦ 5 or 7 ¦ 7 or 5 ¦ 5, 7 ¦ 7, 5"
        r" ¦ 7 (or 5) ¦ 7 (maybe) ¦ 5 or \boxed{7} ¦ \boxed{5}, \boxed{7} ¦ x > 7 ¦ \pm 7 ¦ 7 squared ¦ negative 7"
        r" ¦ 7 and a half ¦ 7 tenths ¦ the square root of 7 ¦ 7_8 ¦ 7/0 ¦ \boxed{} ¦ \boxed{7 ¦ 5-7 ¦ 7+ ¦ 7k"
        r" ¦ It is 5. It is 7 ¦ 5 is the answer, or it is 7 ¦ 7 apples and 5 pears ¦ half of 7 ¦ 7 times pi",
    ),
    "1000": (r"1,000 ¦ 1\,000 ¦ 1 000 ¦ 1{,}000 ¦ 1,\!000 ¦ 1e3 ¦ 1 \times 10^3 ¦ 1 thousand", "1,00 ¦ 10 00 ¦ 1.000"),
    "-9": (r"(-9) ¦ \left( -9 \right) ¦ [-9] ¦ x = (-9) ¦ (-9) degrees", "(9) ¦ -(-9) ¦ (-9, 1) ¦ (-4-5) ¦ (-9)(1)"),
    "0101": ("0101 ¦ 0101_2", "101"),
    "042": ("42", "420"),
    "CO2": ("CO_2 ¦ CO₂", "C2O ¦ 2CO ¦ OC2"),
    "H": ("(H) ¦ H) 12 ¦ Option H", "G ¦ (H) or (J) ¦ (H) (G)"),
    "Infinitely many": (r"\infty ¦ infinite ¦ There are infinitely many solutions", r"-\infty ¦ finitely many ¦ 0"),
    "23.0": ("23", "2 3 ¦ 2,3"),
    "5000000": (r"5 \text{ million} ¦ $5 million ¦ 5,000,000", "5 ¦ 5 billion"),
    "0.0000001": ("1e-7 ¦ 1/10000000", "0.0000002 ¦ 0"),
    r"\frac{1}{3}": (r"1/3 ¦ \tfrac13 ¦ ⅓ ¦ 0.\overline{3} ¦ 0.333333333333 ¦ 2/6", "0.33 ¦ 0.333333 ¦ 0.333333333334"),
    r"-2\frac{3}{4}": (r"-2.75 ¦ −11/4 ¦ \frac{-11}{4} ¦ -2 3/4 ¦ -2¾ ¦ -11/4 or -2.75", "-1.25 ¦ -1.5 ¦ 2.75"),
    r"40\%": ("40 ¦ 40% ¦ 40 percent ¦ 0.4", "0.4% ¦ 4"),
    r"9\text{ cm}^2": ("9 ¦ 9 square centimeters ¦ 9 cm²", r"9 cm ¦ 9\text{ m}^2 ¦ 9 cm^3"),
    r"\$12": ("12 ¦ 12 dollars ¦ $12.00", r"12 cents ¦ 12^\circ ¦ 12mg ¦ 12 axy"),
    r"\varnothing": (r"∅ ¦ \{\} ¦ \text{no solution}", r"0 ¦ \{0\} ¦ no"),
    "Yes": (r"yes ¦ \text{Yes.} ¦ True ¦ Yes, it converges ¦ The answer is yes", "No ¦ Yes or no ¦ Yes, no ¦ sey ¦ 1"),
    "False": ("false ¦ No, it is not", "True ¦ not false ¦ True/False ¦ False, unless x is 0"),
    r"\text{(D)}": (r"D ¦ (d) ¦ \textbf{(D)}\ 12 ¦ Option D", "C ¦ (D) or (A) ¦ D, A ¦ (D) (A)"),
    r"\text{north}": ("North ¦ The direction is north.", "thorn ¦ not north ¦ north or south ¦ north-east"),
}
ALGEBRA = {
    "8": ("3+5 = 8 ¦ x = 16/2 = 8 ¦ 2^3 ¦ 5 + 3 = 8 pens", "1=8 ¦ 5=6=8 ¦ 3+5=9 ¦ 2x = 8 ¦ x=5, x=8 ¦ x = 5 = 8"),
    "2^{-99}": (r"\frac{1}{2^{99}} ¦ 0.5^{99}", "2^{-98} ¦ 0"),
    r"10^{60}\pi": (r"\pi \cdot 100^{30}", r"10^{60}\pi + 1"),
    r"2\sqrt{7}": (
        r"\sqrt{28} ¦ 2√7 ¦ 2*sqrt(7) ¦ \frac{14}{\sqrt7} ¦ 2\sqrt7 \approx 5.29 ¦ 5.291502622 ¦ 2\sqrt{7} cm",
        r"2 ¦ 5.29 ¦ 5.2915 ¦ 2\sqrt{7} \approx 9 ¦ \pm 2\sqrt{7} ¦ 2\sqrt{7} \text{ or more} ¦ 2\sqrt{7} million",
    ),
    r"6\pi": (r"2(3)\pi ¦ 6π ¦ 6 pi ¦ \pi(4+2) ¦ 2\binom{3}{1}\pi", r"6 ¦ 2(4)\pi ¦ 2 4\pi"),
    r"\frac{\pi}{5}": (r"36^\circ ¦ 0.2\pi", r"36 ¦ 35^\circ"),
    r"\ln 9": (r"2\ln 3 ¦ ln(9) ¦ \log_e(9)", r"\log 9 ¦ \log_{10} 9 ¦ \log_2(9)"),
    r"\log 9": (r"2\log 3 ¦ log(9) ¦ \log 18 - \log 2", r"\ln 9 ¦ \log_{10} 9 ¦ \log_2 9 ¦ \lg 9 ¦ 2.197224577"),
    r"\lg 8": (r"3\lg 2", r"3 ¦ \ln 8 ¦ \log_{10} 8"),
    r"\lfloor \log 5 \rfloor": (r"\lfloor \log 10 - \log 2 \rfloor", "0 ¦ 1 ¦ 2"),
    r"\frac{\log 5}{\log 2}": (r"\log_2 5 ¦ \frac{\ln 5}{\ln 2}", r"\log 2.5"),
    r"x \log x": (r"\log(x) \cdot x", r"x \ln x"),
    "-t": ("-1t", r"-\sqrt{t^2} ¦ -|t| ¦ -\sqrt[4]{t^4}"),
    "30 - x": ("-x + 30", r"\sqrt{(30-x)^2}"),
    r"\ln(x^2)": (r"2\ln|x|", r"2\ln x"),
    r"x\sqrt{x}": (r"x^{3/2} ¦ \sqrt{x^3}", r"\sqrt{x}"),
    r"\sqrt[3]{x}": ("x^{1/3}", r"\sqrt[3]{|x|} ¦ \sqrt[6]{x^2}"),
    r"\frac{\pi}{2} - \arctan x": (r"-\arctan x + 0.5\pi", r"\arctan(1/x)"),
    "|z|^2": ("|z^2|", "z^2"),
    "(-1)^{n+1}": ("(-1)^{n-1} ¦ -(-1)^n", "(-1)^n ¦ 1"),
    r"\cos(k\pi)": (r"\cos(-\pi k)", "(-1)^k"),
    "m + 1": ("1 + m", r"\lfloor m \rfloor + 1 ¦ m + 1 + \sin(m\pi) ¦ m + (-1)^{2m}"),
    r"\binom{n}{2}": (r"\frac{n(n-1)}{2}", r"\frac{n(n+1)}{2}"),
    "(n+1)!": (r"(n+1) \cdot n!", r"n! + 1 ¦ (n+1)! + 10^{-60}"),
    r"\sum_{j=1}^{n} j": (r"\frac{n(n+1)}{2}", "n^2"),
    r"\log_2 9": (r"\log_2(9) ¦ \frac{\ln 9}{\ln 2}", r"\ln 9"),
    r"x^2 \sin x": (r"\sin x \cdot x^2 ¦ sin(x) * x^2 ¦ \sin x \times x^2", r"\sin(x \cdot x^2) ¦ \sin x^3"),
    r"e^{2x} \cos 3x": (r"\cos 3x \cdot e^{2x} ¦ \cos 3x \, e^{2x} ¦ \cos(3x) e^{2x}", r"\cos(3x e^{2x})"),
    r"\tan a \cdot \ln b": (r"\ln b \cdot \tan a ¦ \ln(b)\tan(a) ¦ \ln b \tan a", r"\tan(a \ln b)"),
    r"3\sin^2\theta": (r"\sin^2\theta \cdot 3", r"\sin^2 3\theta"),
    r"x \ln 2": (r"\ln 2 \cdot x ¦ \ln(2) x ¦ (\ln 2)x", r"\ln 2x"),
    "a=1, b=4; a=4, b=1": (
        "(4, 1), (1, 4) ¦ b=1, a=4; b=4, a=1 ¦ a=4 and b=1 or a=1 and b=4 ¦ (a=1, b=4), (a=4, b=1)"
        r" ¦ (a, b) = (1, 4) or (4, 1) ¦ \{(1,4),(4,1)\} ¦ a_1=1, b_1=4, a_2=4, b_2=1",
        "a=1, b=1; a=4, b=4 ¦ a=1, b=4 ¦ (1, 4) ¦ (1, 1), (4, 4) ¦ 1, 4, 4, 1"
        " ¦ a=1, a=4, b=1, b=4 ¦ p=1, q=4; p=4, q=1",
    ),
    "(1, 2, 3), (0, 5, 6)": ("x=1, y=2, z=3; x=0, y=5, z=6", "(0, 5, 6), (1, 2, 3) ¦ x=0, y=2, z=6; x=1, y=5, z=3"),
    "3 - 4i": ("-4i + 3 ¦ (2-i)^2", "3 + 4i ¦ 3 - 4I"),
    "x^2 + 3x": ("x(x+3) ¦ y = 3x + x^2 ¦ x**2 + 3*x", "x^2 + 3 ¦ t^2 + 3t ¦ x^2 + 3x + 10^{-30} ¦ x^2 + 3x = 0"),
    "ad - Ic": ("da - cI", "ad - ic ¦ Ic - ad"),
    "M^T": ("M^{T}", "M"),
    r"\gamma": (r"1\gamma", r"\Gamma"),
    r"-\sqrt[3]{5}": (r"\sqrt[3]{-5} ¦ -5^{1/3}", r"\sqrt[3]{5}"),
    "R^2 r": ("r R^2", "r^2 R"),
    "|x - 20|": ("|20 - x|", "x - 20 ¦ 20 - x"),
    "|t|": (r"\sqrt{t^2}", "t"),
    r"\lfloor n/2 \rfloor": (r"-\lceil -n/2 \rceil", r"\lceil (n-1)/2 \rceil ¦ n/2 ¦ \lceil n/2 \rceil"),
    r"\sin 2x": (r"2\sin x\cos x ¦ \sin(2x)", r"2\sin x ¦ \sin^2(x)"),
    r"\infty": (r"+\infty ¦ ∞ ¦ infinity ¦ infinitely many", r"-\infty ¦ 1/0"),
    "x = 4": ("4 ¦ x=4.0", "y = 4 ¦ x = 2+2 ¦ 2x = 8 ¦ x < 4"),
    "y = 3x - 1": ("3x - 1 ¦ 3x - y = 1 ¦ f(x) = -1 + 3x", "y = 3x + 1 ¦ 0 = 0 ¦ y > 3x - 1 ¦ x = 3y - 1"),
    "2x + y = 6": ("y = 6 - 2x ¦ 4x + 2y - 12 = 0", "6 ¦ x + y = 6"),
    "g(t) = t^3": ("g(u) = u^3 ¦ g(t) = t^3 for all real t", "g(u) = t^3 ¦ g(t) = t^3 for t > 9"),
    r"a \le b": (r"b \geq a", r"a < b ¦ a \ge b"),
    "2, -5, 9": ("2, -5 and 9 ¦ x = 2, x = -5, x = 9", "9, 2, -5 ¦ 2, -5"),
    "x = 2 or x = 7": ("7, 2", "7"),
    "x_1 = 2, x_2 = 7": ("x_2 = 7, x_1 = 2 ¦ 2, 7", "x_1 = 7, x_2 = 2 ¦ 7, 2"),
    "x > 1, x < 0": (r"1 < x, 0 > x", "x < 0, x > 1"),
    r"\{2, -5, 9\}": (
        r"9, 2, -5 ¦ \{-5, 2, 9\} ¦ x = 2, x = 9 or x = -5 ¦ 2, 9, and -5",
        "2, 9 ¦ 2 ¦ 2, -5, 9, 1 ¦ 2, 2, 9",
    ),
    r"4 \pm \sqrt{3}": (r"4 - \sqrt3, 4 + \sqrt3", r"4 + \sqrt3"),
    "x = 1, y = 6": ("y = 6, x = 1 ¦ (1, 6) ¦ (y, x) = (6, 1) ¦ 1, 6", "x = 6, y = 1 ¦ (6, 1) ¦ 6, 1 ¦ x = 1"),
    "(3, 800)": (
        r"\left(3,800\right) ¦ x=3, y=800 ¦ 3 < x < 800",
        r"(800, 3) ¦ [3, 800] ¦ (3, 800] ¦ 3800 ¦ \{3, 800\}",
    ),
    r"(-\infty, 1) \cup [4, 6]": (
        r"[4,6] ∪ (-∞,1) ¦ x < 1 \text{ or } 4 \le x \le 6 ¦ (-\infty,1) U [4,6]",
        r"(-\infty, 1] \cup [4, 6] ¦ [4, 6] ¦ x < 1 ¦ x < 1 or 4 \le y \le 6",
    ),
    r"x \ne 2": (
        r"x != 2 ¦ x!=2 ¦ x <> 2 ¦ x =/= 2 ¦ \mathbb{R} \setminus \{2\} ¦ (-\infty,2) \cup (2,\infty)",
        r"2 ¦ x = 2 ¦ \mathbb{R}",
    ),
    "x > 4": (r"4 < x ¦ (4, \infty) ¦ \{t \mid t > 4\}", r"x \ge 4 ¦ 4 ¦ x < 4 ¦ y > 4 ¦ 2x > 8"),
    r"\begin{pmatrix} 1 & 2 \\ 3 & 4 \end{pmatrix}": (
        r"\begin{bmatrix}1&2\\3&4.0\end{bmatrix} ¦ [[1, 2], [3, 4]]",
        r"\begin{pmatrix} 1 & 3 \\ 2 & 4 \end{pmatrix} ¦ (1, 2, 3, 4) ¦ \begin{vmatrix}1&2\\3&4\end{vmatrix}",
    ),
    "3:7": (r"3 : 7 ¦ \frac{3}{7}", "7:3"),
    r"6:40 \text{ a.m.}": ("6:40 AM ¦ 6:40", "6:40 pm ¦ 3:20 am ¦ 0.15"),
    "61_7": ("61 ¦ 61_{7}", "61_8"),
    r"\mathbb{Z}_6": (r"\mathbb{Z}_{6}", r"\mathbb{Z}_3 ¦ \mathbb{Q}_6 ¦ 6"),
}
NOISE = r"1 2 x , = < ( ) [ { } \frac \sqrt \pm \cup \approx : or _ % / - é ²"


def mistakes(gold, right, wrong):
    cases = [(answer, True) for answer in [gold, *right.split(" ¦ ")]] + [(a, False) for a in wrong.split(" ¦ ")]
    return [(answer, verdict) for answer, want in cases if (verdict := grade(Problem("", gold), answer)) is not want]


@pytest.mark.parametrize("gold", PLAIN)
def test_numbers_and_words_need_no_worker(gold, monkeypatch):
    monkeypatch.setattr(math_grader, "POOL", None)
    assert mistakes(gold, *PLAIN[gold]) == []


@pytest.mark.parametrize("gold", ALGEBRA)
def test_algebra(gold):
    assert mistakes(gold, *ALGEBRA[gold]) == []


@pytest.mark.parametrize(
    ("question", "gold", "right", "wrong"),
    [
        ("What percentage is left?", "10", "10%", "0.1"),
        ("What percentage is left?", "0.1", "0.1%", "10%"),
        ("What is the probability?", "0.1", "10%", "0.1%"),
        ("How many people, in millions?", "5", "5 million", "5 billion"),
        ("List them in increasing order.", "1, 4", "1 and 4", "4, 1"),
        ("Rain falls on 30 percent of days. What is the chance of a dry day?", "0.7", "70%", "0.7%"),
        ("Twenty percent of bolts fail. Find the share that hold.", r"\frac45", "80%", "0.8%"),
        ("A coat of $50 is 20% off. How much is saved?", "10", "$10", "10%"),
        ("It rose by 10% and then by 20%. What is the overall rise?", "32", "32%", "0.32%"),
        ("Arrange 5, 1 and 3 from largest to smallest.", "5, 3, 1", "5; 3; 1", "1, 3, 5"),
        ("What are the next three terms of 1, 2, 4?", "8, 16, 32", "8, 16 and 32", "32, 16, 8"),
        ("Find the mean and the median of 1, 2, 9.", "4, 2", "4 and 2", "2, 4"),
        ("Two sum to 9 and differ by 1. Give both, the larger first.", "5, 4", "5 and 4", "4, 5"),
        ("Find x and y if x + y = 9 and x - y = 1.", "5, 4", "5 and 4", "4, 5"),
        ("Find all x such that x^2 = 4, in increasing order.", "-2, 2", "-2 and 2", "2, -2"),
        ("Solve x^2 = 4. Your answers must be in ascending order.", "-2, 2", "-2 and 2", "2, -2"),
        ("Solve u + v = 9, u - v = 1. Give u, v.", "5, 4", "v = 4, u = 5", "v = 5, u = 4"),
        ("Solve u + v = 9, u - v = 1. Give v, u.", "4, 5", "u = 5, v = 4", "u = 4, v = 5"),
        ("Find (q, p) if p = 2q = 6.", "(3, 6)", "p = 6, q = 3", "p = 3, q = 6"),
        ("Give the mean and the range of 1, 2, 9.", "4, 8", "range = 8, mean = 4", "range = 4, mean = 8"),
        ("Give the mean and the range of 1, 2, 9.", "4, 8", "mean 4, range 8", "range 4, mean 8"),
        ("How many cows and hens are there?", "4, 8", "4 cows and 8 hens", "4 hens and 8 cows"),
        (r"Trie \{7, 1, 4\}.", r"\{1, 4, 7\}", "1, 4, 7", r"\{7, 4, 1\}"),
        (r"Here $\log$ denotes the natural logarithm. Solve e^x = 3.", r"\log 3", r"\ln 3", r"\log_{10} 3"),
        ("Solve 10^x = 3, where log is base 10.", r"\log 3", r"\log_{10} 3", r"\ln 3"),
        (r"Simplify $\sqrt{9x^2}$ for $x > 0$.", "3x", r"x \cdot 3", r"\sqrt{9 x^2}"),
        (r"f(x) = x^2 for x > 0, and f is odd. Find f.", "x|x|", "|x| x", "x^2"),
        ("Let u be complex. Find the square of its modulus.", "|u|^2", "|u^2|", "u^2"),
        ("Find all k for which the line and the circle touch.", "2, -2", "-2, 2", "2"),
        ("A rope is 3 m long. What is its length in cm?", "300", "300 centimeters", "300 m"),
        ("How many cents are in 2 dollars?", "200", "200 cents", r"\$200"),
        ("Convert 2 days to hours.", "48", "48 hours", "48 days"),
        ("She walks 6 miles in 2 hours. How many miles per hour is that?", "3", "3 mph", "3 minutes"),
        ("If p = 2 and q = 9, what is $pq$?", "18", "pq = 18", "p + q = 18"),
        ("If p = 2 and q = 9, find their sum.", "11", "q + p = 2 + 9 = 11", "3 or p + q = 11"),
        ("If t = 3, compute t^2 + 1.", "10", "t^2 + 1 = 10", "t^2 = 10"),
        ("Given u + v = 6 and v = 0, find the larger.", "6", "u = 6", "u + v = 6"),
        ("Find the cosine of B.", "0.5", r"\cos B = \frac12", r"\cos B = 0.4"),
        ("Find the area of ABC.", "[ABC] = 6", "6", "7"),
        ("Find the chance of two or more.", "1/4", r"P(X \ge 2) = 0.25", r"P(X \ge 2) > 0.25"),
        ("Differentiate x^2.", "2x", r"\frac{dy}{dx} = 2x", r"\frac{dy}{dx} = x"),
        ("What is the tangent of the angle?", r"\tan\theta = 2", "2", r"\sin\theta = 2"),
        ("Find the value of $a + b$.", "a + b = 7", "7", "a = 7"),
        ("Find |AB|.", "|AB| = 5", "AB = 5", "|AC| = 5"),
        ("Find the equation of the circle.", "|z| = 2", "|z| = 2.0", "2"),
        ("Find the line through (7, 0) and (0, 7).", "x + y = 7", "y = 7 - x", "7"),
        (
            "Find f on positive reals.",
            "f(x) = 1/x",
            r"f(x) = 1/x \quad \forall x \in \mathbb{R}^+",
            "f(x) = 1/x for x > 5",
        ),
        ("Find the sequence.", "a_n = 2^n", r"a_n = 2^n \text{ for each } n \geq 1", "a_n = 2^n for all even n"),
        (
            "Find g: N to N, on natural numbers.",
            "g(n) = n",
            "g(n) = n for all positive integers n",
            "g(n) = 1 for all n",
        ),
        ("Find f on the reals.", "f(x) = x", "f(x) = x for every real x", "f(x) = x for all x > 0"),
        ("Find f on the positive reals.", "f(x) = x for all x > 0", "f(x) = x", "f(x) = 2x, x > 0"),
        ("Which is even? (A) 3 (B) 8 (C) 5", "8", "(B) 8", "(A) 8"),
        ("Which is even? (A) 3 (B) 8 (C) 5", "8", "B", "(B) 5"),
        ("Which is even? A. 3 B. 8 C. 5", "B", "8", "B or 5"),
        (r"Find it. $\textbf{(A)}\ 2\qquad\textbf{(B)}\ 2\sqrt2\qquad\textbf{(C)}\ 4$", "B", r"\sqrt8", "4"),
        ("Find it.", r"\text{(D) } 12", "12", "(C) 12"),
        ("If P(A) = 0.5 and P(B) = 0.2, find the larger.", "0.5", "1/2", "A"),
        ("How many more pens has Ann?", "7", "7 more pens", "7 fewer pens"),
        ("Eve bakes 2 trays of 8 buns. How many buns?", "16", "So she bakes 16 buns in all.", "16 buns apiece"),
        ("Eve bakes 2 trays of 8 buns. How many buns?", "16", "2 x 8 = 16", "everything excluding 16"),
        ("Eve doubled her 8 buns. How many has she?", "16", "“16”", "16 doubled"),
        ("Un sac a 5 billes. Combien de billes dans 3 sacs ?", "15", "15 billes", "15 milliards"),
        ("Un sac a 5 billes. Combien de billes dans 3 sacs ?", "15", "15", "au moins 15"),
        ("Una torre pesa 4 toneladas. ¿Y 2 torres?", "8", "8 toneladas", "8 mil"),
        ("У Ани 3 яблока, у Оли 4. Сколько всего?", "7", "7 яблок", "не 7"),
        ("У Ани 3 яблока, у Оли 4. Сколько всего?", "7", "всего 7", "7 тысяч"),
        ("每行5棵树，4行有多少棵？", "20", "20棵", "20多"),
        ("每行5棵树，4行有多少棵？", "20", r"20\text{棵}", "20万棵"),
        ("राम के पास 3 आम हैं, और 4 मिले। कुल?", "7", "7 आम", "7 लाख"),
        ("राम के पास कितने आम हैं?", "1", "१", "१२"),
        ("사탕 9개 중 2개를 먹으면 몇 개?", "7", "7개", "7만"),
        ("In which direction does it move?", "north", "The direction is north.", "The opposite is north."),
        ("Wie viel ist ein Achtel?", "0.125", "0{,}125", "125"),
        ("Wie viele sind es?", "125", "125", "0{,}125"),
        ("What is the chance?", "1/4", "1/4 ≈ 0.25", "1/4 ≈ 1/2"),
        ("What is the chance?", "0.7", "0.70", "2/3 ≈ 0.7"),
        ("Give the chance, rounded to one place.", "0.7", "2/3 ≈ 0.7", "2/3"),
        (r"The sum of 2 and 5 is \_\_\_, their product \_\_\_.", "7, 10", "7 and 10", "10, 7"),
        ("设 $a=2$，则 $a^2=$（ ），$a^3=$（ ）", "4，8", "4, 8", "8，4"),
        ("A square has side 3. What is its area? What is its perimeter?", "9, 12", "9; 12", "12, 9"),
        ("A square has side 3. (a) Give its area. (b) Give its perimeter.", "9, 12", "9; 12", "12, 9"),
        ("The roots of x^2 = 9 are ___.", "3, -3", "-3, 3", "3"),
        ("Then a is ___ and b is ___.", "a = 1, b = 2", "b = 2, a = 1", "a = 2, b = 1"),
        ("Which is odd? A.6 B.7 C.0.5", "B", "7", "B. 6"),
        ("哪个是奇数？A．6　B．7　C．8", "B", "7", "B. 8"),
        ("Compute $3^4$.", "81", "81", "3^4"),
        ("Factor $x^2 - 9$.", "(x-3)(x+3)", "(x+3)(x-3)", "x^2-9"),
        (r"Simplify $\dfrac{6}{8}$.", "3/4", "0.75", r"\frac68"),
        ("Factorise ax + bx.", "x(a+b)", "(b+a)x", "xb + xa"),
        ("Schreibe 0.35 als Bruch.", "7/20", r"\frac{7}{20}", "35/100"),
        ("Write 52000 in scientific notation.", r"5.2 \times 10^4", "5.2 x 10^4", "52,000"),
        ("Write 9/4 as a mixed number.", "2 1/4", r"2\frac14", "9/4"),
        (r"Give $\pi/4$ in degrees.", r"45^\circ", "45", r"\frac{\pi}{4}"),
        (r"Evaluate $\sin(\pi/4)$.", r"\frac{\sqrt2}{2}", r"\frac{1}{\sqrt2}", r"\sin\frac{\pi}{4}"),
        ("Put 3x + y = 5 in slope-intercept form.", "y = -3x + 5", "y = 5 - 3x", "y + 3x = 5"),
        ("Write y = 2x + 3 in standard form.", "2x - y = -3", "-y + 2x = -3", "y = 2x + 3"),
        ("Expand -(x + 3).", "-x - 3", "-3 - x", "-(3 + x)"),
        ("Expand (3x+1)(x-2).", "3x^2-5x-2", "-2-5x+3x^2", "3x(x-2)+x-2"),
        ("Write 4 million in digits.", "4000000", "4,000,000", "4 million"),
        ("Write twelve in digits.", "12", "12.0", "twelve"),
        ("Simplify the ratio 10:25.", "2:5", "2 : 5", "10/25"),
        ("Al has 3 less than Bo's 8 pens. How many has Al?", "5", "5 pens", "5 less"),
        ("Add x + 1 to 4x.", "5x + 1", "1 + 5x", "(x + 1) + 4x"),
        ("Work out 6/2 and 20/4.", "3, 5", "3 and 5", "6/2, 20/4"),
        ("What is the factorial of 6?", "720", "6! = 720", "6!"),
        ("How many subsets has a set of 10?", "1024", "2^{10}", "10^2"),
        ("A bag has 3 red balls among 8. How likely is red?", "0.375", "3/8", "8/3"),
    ],
)
def test_the_question_decides(question, gold, right, wrong):
    assert (grade(Problem(question, gold), right), grade(Problem(question, gold), wrong)) == (True, False)


ANY_ORDER = [
    "Solve x^2 + x = 6.",
    "Solve for $t$: $|2t + 1| = 5$",
    r"Find all real roots of \(y^2 + y - 6\). Enter them, separated by commas.",
    "What are the solutions of the equation (x - 2)(x + 3) = 0?",
    "Let f(x) = x^2 + x. Find all integers n such that f(n) = 6.",
    "Find all values of k for which x^2 + (2k+1)x + 25/4 = 0 has a double root.",
    r"Solve x^2 + x = 6. Please reason step by step, and put your final answer within \boxed{}.",
    "Two numbers have the sum -1 and the product -6. Name them, in any order.",
]
IN_ORDER = [
    "Range du plus grand au plus petit : -3, 2",
    "把 -3, 2 从大到小排列",
    "Найдите корни x^2 + x = 6 по убыванию.",
    "Bestimme alle Lösungen von x^2 + x = 6, absteigend.",
    "Solve x^2 + x = 6, going downward.",
    "Big before small: find all roots of x^2 + x - 6.",
    "Solve x^2 + x = 6. Give the positive root, then the negative root.",
    "Find the roots a > b of x^2 + x - 6.",
    "Find all x such that x^2 + x = 6, x_1 > x_2.",
    "Solve x^2 + x = 6 (↓).",
    "Find the sum and product of the roots of x^2 - 2x - 3.",
    "Find all solutions of a + b = -1, a - b = 5.",
    "Find all real numbers a and b such that (a - 2)^2 + (b + 3)^2 = 0.",
    "Solve 2x = 4 and 2x = -6.",
    "Find the zeros of x - 2 and x + 3.",
    "Give the slope and intercept of y = 2x - 3. Do not write them in any order.",
]


@pytest.mark.parametrize("question", ANY_ORDER + IN_ORDER)
def test_order_counts_unless_the_question_cannot_ask_for_one(question):
    problem = Problem(question, "2, -3")
    assert grade(problem, "2 and -3") and grade(problem, "-3, 2") is (question in ANY_ORDER)


def test_whole_solutions_of_a_system_come_in_any_order():
    gold, answer = "(1, 4), (4, 1)", "(4, 1), (1, 4)"
    assert grade(Problem("Find all pairs (a, b) such that a + b = 5 and ab = 4.", gold), answer)
    assert grade(Problem("Find the points A and B.", gold), answer) is False


@quick
@given(
    st.sampled_from(ANY_ORDER[:-1]),
    st.from_regex(r"[b-h]uo[a-z]{3}|[а-я]{3}|[一-龥]{2}", fullmatch=True),
)
def test_any_unknown_word_may_ask_for_an_order(question, word):
    for text in f"{question} {word}", f"{word}: {question}":
        assert grade(Problem(text, "2, -3"), "-3, 2") is False


POSITIVE = (
    r"Let $x > 0$. ¦ Sei x>0. ¦ 已知x>0，求面积。 ¦ Let w, x and y be positive real numbers. ¦ Suppose $0 < x < 1$."
    r" ¦ For positive x, find it. ¦ Take a positive number x. ¦ Here $x \ge 1$. ¦ Assume all variables are positive."
    r" ¦ Let $x \in \mathbb{R}^+$. ¦ Find it, where x is positive. ¦ Find it (x, y > 0)."
)
UNSIGNED = (
    r"Find it. ¦ Let x < 0. ¦ Let y > 0. ¦ Let y - x > 0. ¦ Let x > -1. ¦ Let x > 1 - y. ¦ Let \cos x > 0."
    r" ¦ Let xy > 0. ¦ Let |x| > 0. ¦ Let x > 0 or x < -1. ¦ The square of x is positive. ¦ Take the positive x-axis."
    r" ¦ Take a non-positive number x. ¦ It is not known that x > 0. ¦ f is 1 for x > 0. Find it for negative x."
    r" ¦ The product of x and y is positive. ¦ Let x^2 > 0. ¦ Let x be an integer. ¦ Let 0 < x + 3."
)
WHOLE = r"Let k be an integer. ¦ For positive integers j and k, find it. ¦ Sei $k \in \mathbb{Z}$."
FRACTIONAL = (
    "Find it. ¦ Let k > 0. ¦ Let j be an integer. ¦ Suppose 2k is an integer. ¦ Take a non-integer k."
    " ¦ k is not an integer. ¦ Let k be an integer multiple of 0.5. ¦ Take the integer k/0.5."
)


@pytest.mark.parametrize(
    ("gold", "answer", "declaring", "others"),
    [("x + 2", r"\sqrt{x^2} + 2", POSITIVE, UNSIGNED), (r"\cos(k\pi)", "(-1)^k", WHOLE, FRACTIONAL)],
    ids=["positive", "whole"],
)
def test_a_variable_is_only_what_the_question_declares(gold, answer, declaring, others):
    questions = f"{declaring} ¦ {others}".split(" ¦ ")
    assert [question for question in questions if grade(Problem(question, gold), answer)] == declaring.split(" ¦ ")


@settings(quick, max_examples=20)
@given(st.sampled_from("abkmnrtx"), st.integers(2, 40))
def test_no_letter_is_taken_for_positive_or_whole_and_no_base_for_granted(letter, size):
    problem = Problem("Find it.", f"{size}{letter}")
    assert grade(problem, rf"{letter} \cdot {size}")
    for answer in rf"\sqrt{{{size**2}{letter}^2}}", rf"{size}\lceil {letter} \rceil":
        assert grade(problem, answer) is False
    problem = Problem("Find it.", rf"\log {size**2}")
    assert [grade(problem, rf"2\{name} {size}") for name in ("log", "ln", "log_{10}")] == [True, False, False]


@pytest.mark.parametrize(
    ("noun", "right", "wrong"),
    [
        ("shelf", "shelves", "shells"),
        ("knife", "knives", "knights"),
        ("city", "cities", "citizens"),
        ("child", "children", "chills"),
        ("fireman", "firemen", "fires"),
        ("mouse", "mice", "moles"),
        ("people", "persons", "peppers"),
        ("cactus", "cacti", "cactoid"),
        ("half a leaf", "leaves", "halves"),
        ("a few bags", "bag", "fewer"),
        ("mile", "miles", "mil"),
        ("Apfel", "Äpfel", "Tausend"),
        ("Buch", "Bücher", "Buchten"),
        ("lápiz", "lápices", "lapsos"),
        ("cheval", "chevaux", "cheveux"),
        ("ручка", "ручек", "ручьёв"),
        ("kot", "kotów", "kotłów"),
    ],
)
def test_the_questions_noun_may_be_inflected(noun, right, wrong):
    problem = Problem(f"{noun}: 2 + 7?", "9")
    assert [grade(problem, answer) for answer in (f"9 {right}", f"8 {right}", f"9 {wrong}")] == [True, False, False]


def test_a_box_in_prose_keeps_its_unit_and_its_value():
    problem = Problem("Each of 4 rods is 12 cm long. What is their length in cm?", "48")
    right = (
        "Joining the two pairs produces @ cm. ¦ Multiplying, we find $@$ centimeters in all. ¦ Thus 4 * 12 = @."
        " ¦ Adding 24 and 24 gives @, since there are 4 rods. ¦ If each is 12 cm, together they span @"
        " ¦ Multiplicando se obtiene @ cm. ¦ 所以总长度是@。 ¦ Laid end to end they reach @ overall. ¦ @ is my result."
    )
    wrong = (
        r"They span @ meters. ¦ They span @ m. ¦ They span @ million. ¦ They span @\%. ¦ They span @^2. ¦ Son @ mil."
        r" ¦ They span -@. ¦ They span 2@. ¦ They span @ + 12. ¦ They span @\pi. ¦ They span \frac{1}{@}."
        " ¦ They span at least @. ¦ They span more than @. ¦ They span half of @. ¦ They span twice @."
        " ¦ They span the square root of @. ¦ They span @ doubled. ¦ They span @ less. ¦ They span @ and 12."
        " ¦ They span 50, @. ¦ They span @, 12. ¦ They span @ (50). ¦ Es sind 50 bzw. @. ¦ Il y a au moins @."
        " ¦ They span @. Actually they span 50. ¦ They span @ and a half. ¦ They span @ times 4."
        " ¦ They span @ xy. ¦ 总长度是@万"
    )
    answers = f"{right} ¦ {wrong}".split(" ¦ ")
    assert [a for a in answers if grade(problem, a.replace("@", r"\boxed{48}"))] == right.split(" ¦ ")
    assert not any(grade(problem, answer.replace("@", r"\boxed{50}")) for answer in right.split(" ¦ "))


@pytest.mark.parametrize(
    ("text", "scores"),
    [
        (r"So \boxed{7}. Again, \boxed{7}.", True),
        (r"\boxed{7} \boxed{7}", True),
        (r"\boxed{5}. Wait, that is off by two: \boxed{7}", True),
        (r"\boxed{5}, or rather \boxed{7}", True),
        (r"One part is \boxed{5}. Adding the other gives \boxed{7}.", True),
        (r"\boxed{7}, then \boxed{5}", False),
        (r"\boxed{5} or \boxed{7}", False),
        (r"$\boxed{5}$, $\boxed{6}$, $\boxed{7}$", False),
        (r"\boxed{5} \text{ or } \boxed{7} or \boxed{7}", False),
        (r"It is \boxed{5}. Alternatively, it is \boxed{7}.", False),
        (r"\boxed{5} if n is odd and \boxed{7} if it is even", False),
        (r"$\boxed{7}$ or 5", False),
        (r"Either 5 or $\boxed{7}$", False),
        (r"\boxed{} 7", False),
        (r"\boxed{7} and so \boxed{7", False),
        (r"\boxed{5}. The final answer is 7.", False),
        (r"<think>\boxed{7}</think> 7", False),
    ],
)
def test_boxes(text, scores):
    answer = parse(text).answer
    assert (answer is not None and grade(Problem("", "7"), answer)) is scores


def test_boxes_side_by_side_answer_a_question_with_several_solutions():
    assert grade(Problem("Solve x^2 + 5x = 24.", "3, -8"), final_box(r"$x = \boxed{-8}$ or $x = \boxed{3}$"))


def test_very_many_boxes():
    text = r"\boxed{1} " * 50_000
    assert (final_box(text), without_boxes(text)) == ("1", "[withheld] " * 50_000)


def test_python_is_not_run(tmp_path):
    target = tmp_path / "touched"
    for code in f"open({str(target)!r}, 'w')", f"__import__('os').mkdir({str(target)!r})", "exit()":
        for answer in code, rf"\text{{{code}}}", f"x = {code}", rf"\operatorname{{{code}}}(1)":
            assert grade(Problem("", "x + 1"), answer) is False
    assert not target.exists()


def test_a_power_tower_is_a_failure_and_the_next_answer_is_graded(monkeypatch):
    pool = Pool("agonlib.graders.math.compare", "judge", seconds=2, megabytes=512, size=1)
    monkeypatch.setattr(math_grader, "POOL", pool)
    assert grade(Problem("", r"\pi"), "9^{9^{9^{9}}}") is None
    assert grade(Problem("", r"\pi"), r"1\pi") is True
    pool.close()


def test_threads_get_their_own_verdicts():
    with ThreadPoolExecutor(2) as threads:
        verdicts = threads.map(lambda n: grade(Problem("", f"x + {n}"), f"{n + n % 2} + x"), range(12))
    assert list(verdicts) == [True, False] * 6


def test_unreadable():
    good = ["12", r"\frac{1}{2}", "(0, 1]", r"\{1\}", "Yes", r"\mathbb{R}^+", "A)", "None", "]0, 1["]
    bad = ["", " $ $ ", r"\frac{1}{", r"\frac{1}", "(1, 2", "3 +", "#DIV/0!", "word " * 40, "1" * 5000]
    assert unreadable(good + bad) == list(range(len(good), len(good + bad)))


@quick
@given(st.fractions(max_denominator=10**6), st.integers(1, 40))
def test_a_rational_equals_itself_and_no_neighbour(value, digits):
    problem = Problem("", str(value))
    assert grade(problem, rf"\frac{{{value.numerator * 3}}}{{{value.denominator * 3}}}")
    assert grade(problem, str(value + Fraction(1, 10**digits))) is False


@quick
@given(st.lists(st.integers(-99, 99), min_size=2, max_size=5, unique=True), st.randoms(use_true_random=False))
def test_sets_ignore_order_and_lists_and_tuples_do_not(values, rng):
    shuffled = rng.sample(values, len(values))
    gold, answer = (", ".join(map(str, each)) for each in (values, shuffled))
    assert grade(Problem("", rf"\{{{gold}\}}"), answer)
    assert grade(Problem("", rf"\{{{gold}\}}"), answer.partition(", ")[2]) is False
    assert grade(Problem("", gold), answer) is (values == shuffled)
    assert grade(Problem("", f"({gold})"), f"({answer})") is (values == shuffled)


@quick
@given(st.lists(st.sampled_from(NOISE.split())))
def test_noise_is_wrong_and_no_failure(tokens):
    for gold in "987", r"987\pi", "x > 987", "(987, 1)", "y = 987x", "Yes":
        assert grade(Problem("", gold), " ".join(tokens)) is False


def rows(name):
    return [json.loads(line) for line in (DATA / name).read_bytes().splitlines()]


@needs_data
def test_model_responses():
    def verdict(row):
        answer = parse(row["response"]).answer
        return answer is not None and grade(Problem(row["problem"], row["gold"]), answer)

    lines = [n for n, row in enumerate(rows("grader/math_responses.jsonl"), 1) if verdict(row) is not row["label"]]
    assert lines == [12, 13, 14, 15]  # labelled wrong, though they give the gold's time of day


@needs_data
def test_pairs_built_to_defeat_graders():
    pairs = rows("grader/hard_pairs.jsonl")
    accepted = [row["expected"] for row in pairs if grade(Problem(row["problem"], row["gold"]), row["prediction"])]
    assert accepted.count(True) >= 83 and accepted.count(False) <= 1


@needs_data
@pytest.mark.parametrize(
    ("name", "column"), [("math500", "answer"), ("deepmath_sample", "final_answer"), ("svamp", "Answer")]
)
def test_real_golds_accept_themselves_and_no_changed_digit(name, column):
    golds = sorted({str(row[column]) for row in rows(f"math/{name}.jsonl")})
    assert unreadable(golds) == []
    assert [gold for gold in golds if not grade(Problem("", gold), rf"The answer is $\boxed{{{gold}}}$.")] == []
    for gold in random.Random(0).sample([gold for gold in golds if "3" in gold], 25):
        assert grade(Problem("", gold), gold.replace("3", "7", 1)) is False, gold
