//! A secret that is compared in constant time, and cannot be printed by accident.

use std::{fmt, str::FromStr};

use subtle::ConstantTimeEq;

/// The secret that clients send as `Authorization: Bearer`.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    /// 128 random bits, in hexadecimal.
    pub fn random() -> Self {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).expect("the OS has a source of randomness");
        Self(format!("{:032x}", u128::from_ne_bytes(bytes)))
    }

    /// The secret itself.
    pub fn reveal(&self) -> &str {
        &self.0
    }

    pub(super) fn is(&self, guess: &str) -> bool {
        self.0.as_bytes().ct_eq(guess.as_bytes()).into()
    }
}

impl FromStr for Token {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim() {
            "" => Err("the token is empty"),
            text if text.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic()) => Ok(Self(text.into())),
            _ => Err("the token must be one line of ASCII, to fit in a header"),
        }
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}
