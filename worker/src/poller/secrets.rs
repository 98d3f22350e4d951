//! Tells by its name whether a column holds a secret.

/// A name marks a secret if it ends in one of these. They are long enough to be told even in a name that has lost the
/// breaks between its words, as `smtpPassword` does when PostgreSQL folds it to lower case.
const ENDINGS: &str = "accesskey accesstokens activationdigest activationkey apikey apikeys apitokens authenticationstring \
    authkey backupcode backupcodes confirmationdigest credential credentials encryptionkey hmackey masterkey mfakey \
    otpcode otpkey otpseed passphrase passwd password passwords privatekey recoverycode recoverycodes refreshtokens \
    rememberdigest resetdigest secret secretkey secretkeybase secrets sessionkey signingkey sshkey token unlockdigest";
/// These also occur inside other words, so they mark a secret only as the name's last whole words, run together.
const LAST_WORDS: &str =
    "cvc cvv dbpass jwt otp passcode passhash pindigest pinhash pw pwd salt smtppass totp userpass";
/// These mark a secret only as the whole name.
const NAMES: &str = "pass pin";
/// These suffixes may follow a secret's name, since they only say what form or which version of the secret it is.
const FORMS: &str = "b64 base64 bcrypt ciphertext confirmation crypt digest enc encrypted hash hashed hex iv md5 new old \
    pem plain plaintext sha1 sha256 sha512 v value";

pub(super) fn marks_a_secret(name: &str) -> bool {
    let words = words(name);
    let (mut run, mut starts) = (String::new(), Vec::new());
    for word in &words {
        starts.push(run.len());
        run += word;
    }
    let is_secret = |run: &&str| {
        let is_last_words =
            |words: &str| run.strip_suffix(words).is_some_and(|rest| starts.contains(&rest.len()));
        ENDINGS.split(' ').any(|ending| run.ends_with(ending))
            || LAST_WORDS.split(' ').any(is_last_words)
            || NAMES.split(' ').any(|name| name == *run)
    };
    std::iter::successors(Some(&*run), |run| without_form(run)).any(|run| is_secret(&run))
}

/// Removes one of the [`FORMS`], or else one digit, from the end of a name.
fn without_form(run: &str) -> Option<&str> {
    let shorter = FORMS.split(' ').filter_map(|form| run.strip_suffix(form)).min_by_key(|rest| rest.len());
    shorter.or_else(|| run.strip_suffix(|last: char| last.is_ascii_digit()))
}

/// Splits a name into words, in lower case. A word ends at anything but a letter or a digit, and where the case
/// changes, as in `apiKey` or `APIKey`.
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
            password_salt private_key_ciphertext encrypted_otp_secret_iv accesstoken user_pass smtppassword githubtoken \
            stripeapikey password_md5 password_sha512 private_key_pem password2 password_hash_v2 api_keys smtp_pass \
            pass pin cvv2 totp_key secret_key_base recovery_code password_confirmation";
        for name in secrets.split(' ') {
            assert!(marks_a_secret(name), "{name}");
        }
        let others = "token_count password_changed_at reset_password_sent_at input_tokens secretary basalt key \
            public_key idempotency_key content_hash image_digest hash token_type api_key_id boarding_pass map_pin \
            pin_code value address2 passive max_tokens tokenizer _";
        for name in others.split(' ') {
            assert!(!marks_a_secret(name), "{name}");
        }
    }
}
