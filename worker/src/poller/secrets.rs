//! Tells by its name whether a column holds a secret.

/// A name marks a secret if its last words, run together, are one of these.
const SECRETS: [&str; 37] = [
    "accesskey",
    "activationdigest",
    "apikey",
    "authkey",
    "backupcodes",
    "confirmationdigest",
    "credential",
    "credentials",
    "cvc",
    "cvv",
    "encryptionkey",
    "hmackey",
    "jwt",
    "masterkey",
    "otp",
    "otpcode",
    "otpseed",
    "passcode",
    "passhash",
    "passphrase",
    "passwd",
    "password",
    "privatekey",
    "pwd",
    "recoverycodes",
    "rememberdigest",
    "resetdigest",
    "salt",
    "secret",
    "secretkey",
    "sessionkey",
    "signingkey",
    "token",
    "totp",
    "useractivationkey",
    "userpass",
    "pindigest",
];
/// These words may follow, since they only say what form the secret is kept in.
const FORMS: [&str; 13] = [
    "base64",
    "bcrypt",
    "ciphertext",
    "crypt",
    "digest",
    "enc",
    "encrypted",
    "hash",
    "hashed",
    "iv",
    "plain",
    "plaintext",
    "sha256",
];

pub(super) fn marks_a_secret(name: &str) -> bool {
    let words = words(name);
    let ends_with_secret = |words: &[String]| (0..words.len()).any(|from| is_secret(&words[from..].concat()));
    let forms = words.iter().rev().take_while(|word| FORMS.contains(&word.as_str())).count();
    (0..=forms).any(|dropped| ends_with_secret(&words[..words.len() - dropped]))
}

/// A name may have lost the breaks between its words, as `passwordHash` does when PostgreSQL folds it to lower case.
fn is_secret(run: &str) -> bool {
    const KINDS: [&str; 9] =
        ["access", "api", "auth", "client", "encrypted", "hashed", "refresh", "reset", "session"];

    let run = FORMS
        .iter()
        .find_map(|form| run.strip_suffix(form))
        .filter(|_| !SECRETS.contains(&run))
        .unwrap_or(run);
    SECRETS.contains(&run)
        || KINDS.iter().filter_map(|kind| run.strip_prefix(kind)).any(|rest| SECRETS.contains(&rest))
}

/// In lower case. A word ends at anything but a letter or a digit, and where the case changes as in `apiKey` or `APIKey`.
fn words(name: &str) -> Vec<String> {
    let (letters, mut spaced) = (Vec::from_iter(name.chars()), String::new());
    for (index, letter) in letters.iter().enumerate() {
        let (before, after) = (letters[..index].last(), letters.get(index + 1));
        let is_after_lower = before.is_some_and(|one| !one.is_uppercase());
        if letter.is_uppercase() && (is_after_lower || after.is_some_and(|one| one.is_lowercase())) {
            spaced.push(' ');
        }
        spaced.extend(letter.to_lowercase());
    }
    spaced
        .split(|one: char| !one.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_endings_mark_a_secret() {
        let secrets = "password password_digest encrypted_password api_token reset_password_token otp_secret PASSWORD \
            passwordHash passwordhash APIKey api_key apikey aws_secret_access_key token_digest remember_digest \
            password_salt private_key_ciphertext encrypted_otp_secret_iv accesstoken user_pass";
        for name in secrets.split(' ') {
            assert!(marks_a_secret(name), "{name}");
        }
        let others = "token_count password_changed_at reset_password_sent_at input_tokens secretary basalt key \
            public_key idempotency_key content_hash image_digest hash token_type api_key_id boarding_pass _";
        for name in others.split(' ') {
            assert!(!marks_a_secret(name), "{name}");
        }
    }
}
